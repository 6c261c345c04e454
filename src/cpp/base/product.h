// Dense matrix products.
//
// Eigen's product packs both operands, which dominates when one is a few columns wide, and it
// cannot add float32 products into float64 sums. Nearly every product here is one of those two
// kinds, so they share one register kernel written on Eigen's packets.
#pragma once

#include "base/simd.h"
#include "base/transpose.h"

namespace pyprep {

enum class Fill {
  kFull,
  kUpper,  // The result is symmetric: entries below the diagonal are left undefined.
};

// c += a b, in parallel if that pays. The rows of c are contiguous, or its few columns; a and b
// have any strides.
// Float32 operands are multiplied in float32, in runs of a few hundred terms.
template <class T>
void multiply_add(Strided<double> c, Strided<const T> a, Strided<const T> b,
                  Fill fill = Fill::kFull);

// y += a x for one column x, in float64 and on one thread.
void multiply_add(Strided<double> y, Strided<const float> a, View x);

// So few columns would leave half of a register empty. Against a long, contiguous line of the left
// operand they are multiplied along that line, which is fastest if they are contiguous themselves.
template <class T>
constexpr bool runs_along_line(Index columns, Index line) {
  return simd::kWidth<T> >= 8 && columns > 1 && 2 * columns <= simd::kWidth<T> && line >= 128;
}

// A right operand that is used many times, stored so that multiply_add need not pack it.
template <class T>
class RightOperand {
 public:
  // `line` is the length of the left operand's rows if they are contiguous, and otherwise zero.
  RightOperand(View b, Index line);
  explicit RightOperand(MatrixOf<T> as_it_is) : storage_(std::move(as_it_is)) {}

  // It may have more columns than b, which are zero, and which multiply_add ignores.
  Strided<const T> view() const { return pyprep::view(storage_).transposed_if(by_columns_); }

 private:
  bool by_columns_ = false;
  MatrixOf<T> storage_;
};

// Lets `add` add to c: directly, or through a stand-in whose columns are contiguous.
template <class Add>
void add_to(Strided<double> c, bool by_columns, Add&& add) {
  if (!by_columns) return add(c);
  Matrix columns = Matrix::Zero(c.cols, c.rows);
  add(target(columns).transposed());
  for (Index j = 0; j < c.cols; ++j) {
    for (Index i = 0; i < c.rows; ++i) c(i, j) += columns(j, i);
  }
}

Matrix multiply(View a, View b);

// a' a
Matrix gram(View a);

enum class Arithmetic {
  kFloat,
  kInteger,  // On float32 values rounded to 16-bit integers. It is exact, and faster than float32.
};

inline constexpr bool kHasIntegerProducts = simd::kMultipliesPairs;
inline constexpr Index kLargestInteger = 2047;  // 512 products of such values sum within 32 bits.

// Rows in the order in which the kernel reads them, so that their cross-products need no packing.
template <class T, Arithmetic kArithmetic>
class PackedRows {
 public:
  // So many products are summed at a time, before they are added in float64.
  static constexpr Index kRun =
      std::is_same_v<T, float> && kArithmetic == Arithmetic::kFloat ? 256 : 512;

  PackedRows(Index capacity, Index width);

  // Stores rows from an even position on. Threads may store different rows at once.
  void set(Index first, Strided<const T> rows);

  // Adds r r' for the first `count` rows r to the upper triangle of c, in parallel if that pays.
  void add_products(Strided<double> c, Index count) const;

 private:
  static constexpr Index kStacked = kArithmetic == Arithmetic::kInteger ? 2 : 1;  // Rows to a word.

  Index width_, panel_rows_;
  MatrixOf<T> panels_;
};

// A right operand with few rows, for products whose results take longer to write than to sum.
template <class T>
class PackedFactor {
 public:
  static constexpr Index kMostRows = 256;  // Beyond these, multiply_add is faster.

  PackedFactor(View b, const Eigen::RowVectorXd& offset);

  // c = a b, plus the offset in every row. In T, and on one thread.
  void assign_product(Strided<T> c, Strided<const T> a) const;

 private:
  MatrixOf<T> panels_;
};

// Nanoseconds on one core for each multiply-add, at best.
template <class T>
inline constexpr double kMultiplyCost =
    (simd::kWidth<double> >= 8 ? 0.032 : 0.05) * sizeof(T) / sizeof(double);

// The same for each entry of a left operand, against a narrow right one of `count` columns.
inline double narrow_product_cost(Index count) {
  return 1.2 * kMultiplyCost<double> *
         volume(count == 1 ? 1 : round_up(count, simd::kWidth<double>));
}

// Nanoseconds on one core to fetch a float64 from memory.
inline constexpr double kReadCost = 0.5;

}  // namespace pyprep
