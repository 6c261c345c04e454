// A table with its columns centred and scaled and its rows weighted, as a matrix that is never
// formed. Solvers reach X only through these products, so they do not know how it is stored.
#pragma once

#include <functional>

#include "base/reader.h"
#include "stats/scatter.h"
#include "stats/summary.h"

namespace pyprep {

class Design {
 public:
  // `mild` promises that no shift is large beside its column's spread, so that the map can be
  // applied to the small factor of each product. Sparse tables are always treated that way.
  explicit Design(Table x, ColumnMap map = {}, bool mild = false, Array row_scale = {});

  // (X - mean) * scale, or X * scale, with each row times the root of its weight.
  static Design standardized(Table x, const Moments& moments, bool center, const Array& scale,
                             const double* weights = nullptr);

  // Lets gram draw on the table's own summary, which must outlive the design.
  void use_summary(const Moments& moments, const KnownProducts& known);

  // Some columns of a dense design without weights, mapped once into a table by columns.
  Design dense_copy(const Indices& columns) const;

  // Whether products read a dense table where it lies, without converting or mapping it.
  bool reads_in_place(Index k) const;

  Index rows() const { return x_.rows; }
  Index cols() const { return x_.cols; }
  const Table& table() const { return x_; }
  const ColumnMap& map() const { return map_; }

  // Receives finished rows of a product, from many threads at once.
  using Sink = std::function<void(Range rows, MatrixMap block)>;

  // In the products that follow, T = float multiplies a dense table in float32.

  // A v
  template <class T = double>
  void times(View v, const Sink& sink) const;
  template <class T = double>
  Matrix times(View v) const;

  // A' u
  template <class T = double>
  Matrix transposed_times(View u) const;

  // Turns rows of A v into the rows to send back, in place, and may add to `sums`.
  using Link = std::function<void(Range rows, MatrixMap block, Vector& sums)>;

  struct RoundTrip {
    Matrix product;
    Vector sums;
    Vector sent;  // The sums of the rows sent back, where the map needs them.
    void operator+=(const RoundTrip& other) {
      product += other.product;
      sums += other.sums;
      sent += other.sent;
    }
  };

  // A' link(A v), reading a dense X once. Without `send_back`, only the sums are computed.
  template <class T = double>
  RoundTrip round_trip(View v, Index sum_count, const Link& link, bool send_back = true) const;

  // A'A v, or AA' v.
  template <class T = double>
  Matrix gram_times(bool of_rows, View v) const;

  // The same, for many products. It may hold a copy of a sparse X, and must not outlive the design.
  std::function<Matrix(View)> gram_operator(bool of_rows) const;

  // A'A, or AA', with products taken in T or more exactly.
  template <class T>
  Matrix gram(bool of_rows) const;

  // Whether the columns of a dense table seem nearly uncorrelated and of like size. It reads a few
  // rows, and says no to a table with few rows or columns.
  bool looks_uncorrelated() const;

  // Centred rows are dependent. This adds to AA' a constant column of typical size, which parts
  // them, and changes no model that has an intercept.
  void part_centered_rows(Matrix& row_products) const;

  // For a dense A and an orthonormal V: the squared norm of each column of A - AVV', or of each row
  // of A - VV'A.
  template <class T>
  Array unexplained(bool of_rows, View v) const;

  // The whole Gram matrix of that residual.
  Matrix residual_gram(bool of_rows, View v) const;

  // Nanoseconds on one core for those products with k columns, and for a Gram matrix.
  double round_trip_cost(Index k) const;
  double gram_times_cost(bool of_rows, Index k, bool float32 = false) const;
  double gram_cost(bool of_rows, bool float32) const;

 private:
  template <class T>
  struct Factor;

  template <class T>
  Factor<T> right_factor(View v) const;
  // Tiles of X are read as S.
  template <class S, class T>
  void tiled_product(bool transposed, Strided<const T> v, Index k, bool mapped,
                     const Sink& sink) const;
  bool reads_float32(Index k) const {
    return k == 1 && (implicit_ || map_.empty()) && x_.all_float32();
  }
  template <class T>
  bool maps_factor() const {
    return std::is_same_v<T, double> ? implicit_ : implicit_in_float32_;
  }
  template <class T>
  void copy_lines(bool columns, Range some, Strided<T> out) const;
  template <class T>
  RowSource<T> residual_lines(bool of_rows, View v) const;
  Design in_other_storage() const;
  Matrix from_standardized(Matrix products) const;
  Matrix sparse_row_products() const;
  Matrix sparse_column_products() const;
  bool knows_gram(bool of_rows, bool float32) const;
  void scale_rows(Range rows, MatrixMap block) const;
  Eigen::RowVectorXd map_factor(Range cols, MatrixMap block) const;
  void map_transposed(Range cols, MatrixMap block, const Vector& column_sums) const;
  void map_transposed(Matrix& product, const Vector& column_sums) const;

  Table x_;
  ColumnMap map_;
  bool implicit_;  // Whether the map is applied to the small factor of a product, and not to X.
  bool implicit_in_float32_ = false;
  Array row_scale_;
  const Moments* moments_ = nullptr;
  const KnownProducts* known_ = nullptr;
  bool sums_pairs_ = false;
  mutable double pairs_cost_[2] = {};  // Of A'A and AA', once asked for.
  bool lattice_[2] = {};  // Whether the table seems to lie on one, exactly and in float32.
};

// The root mean square of each column, about its mean or about zero.
Array column_spread(const Moments& moments, bool center);

}  // namespace pyprep
