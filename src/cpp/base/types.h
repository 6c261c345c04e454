// The array types that every layer shares.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <limits>
#include <type_traits>
#include <vector>

namespace pyprep {

using Index = Eigen::Index;
using Indices = std::vector<Index>;
using Array = Eigen::ArrayXd;
using Vector = Eigen::VectorXd;
template <class T>
using MatrixOf = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Matrix = MatrixOf<double>;
using MatrixMap = Eigen::Map<Matrix>;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kEpsilon = std::numeric_limits<double>::epsilon();

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index multiple) { return ceil_div(a, multiple) * multiple; }

// The product of some counts, as a double so that it cannot overflow.
template <class... Counts>
constexpr double volume(Counts... counts) {
  return (1.0 * ... * static_cast<double>(counts));
}

template <class Container>
Index length(const Container& items) {
  return static_cast<Index>(items.size());
}

// The indices begin <= i < end.
struct Range {
  Index begin = 0;
  Index end = 0;

  Index size() const { return end - begin; }

  // Calls visit on consecutive pieces of at most `step` indices.
  template <class Visit>
  void in_steps(Index step, Visit&& visit) const {
    for (Index i = begin; i < end; i += step) visit(Range{i, std::min(i + step, end)});
  }
};

// A matrix in someone else's memory. Strides count elements.
template <class T>
struct Strided {
  T* data = nullptr;
  Index rows = 0;
  Index cols = 0;
  Index row_stride = 0;
  Index col_stride = 0;

  T& operator()(Index i, Index j) const { return data[i * row_stride + j * col_stride]; }
  T* row(Index i) const { return data + i * row_stride; }
  T* col(Index j) const { return data + j * col_stride; }
  Strided transposed() const { return {data, cols, rows, col_stride, row_stride}; }
  Strided transposed_if(bool flip) const { return flip ? transposed() : *this; }
  Strided block(Range r, Range c) const {
    return {row(r.begin) + c.begin * col_stride, r.size(), c.size(), row_stride, col_stride};
  }
  Strided row_range(Range r) const { return block(r, {0, cols}); }
  Strided col_range(Range c) const { return block({0, rows}, c); }
  Strided<const T> read_only() const { return {data, rows, cols, row_stride, col_stride}; }

  // For light work only: Eigen does not vectorise over strides known at run time.
  auto eigen() const {
    using Plain = MatrixOf<std::remove_const_t<T>>;
    using Stride = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;
    using Mapped = std::conditional_t<std::is_const_v<T>, const Plain, Plain>;
    return Eigen::Map<Mapped, 0, Stride>(data, rows, cols, Stride(row_stride, col_stride));
  }
};

using View = Strided<const double>;

// A read-only view of an Eigen matrix, map or block.
template <class Dense>
auto view(const Dense& m) {
  return Strided<const typename Dense::Scalar>{m.data(), m.rows(), m.cols(), m.rowStride(),
                                               m.colStride()};
}

// A writable view of the same.
template <class Dense>
auto target(Dense&& m) {
  return Strided<typename std::decay_t<Dense>::Scalar>{m.data(), m.rows(), m.cols(), m.rowStride(),
                                                       m.colStride()};
}

// The entries of a contiguous matrix as one array.
template <class Dense>
auto flat(Dense&& m) {
  constexpr bool kConst = std::is_const_v<std::remove_pointer_t<decltype(m.data())>>;
  return Eigen::Map<std::conditional_t<kConst, const Array, Array>>(m.data(), m.size());
}

inline MatrixMap rows_of(Matrix& m, Range rows) {
  return {m.data() + rows.begin * m.cols(), rows.size(), m.cols()};
}

inline Eigen::Map<const Matrix> rows_of(const Matrix& m, Range rows) {
  return {m.data() + rows.begin * m.cols(), rows.size(), m.cols()};
}

inline void add_to_rows(MatrixMap m, const Eigen::RowVectorXd& row) {
  if (m.cols() == 1) {
    flat(m) += row[0];
  } else {
    m.rowwise() += row;
  }
}

// Adds to the given rows of `out` those of x, each times its factor.
inline void add_scaled_rows(Matrix& out, const Array& factors, const Matrix& x, Range r) {
  const auto own = factors.segment(r.begin, r.size());
  if (out.cols() == 1) {
    flat(rows_of(out, r)) += own * flat(rows_of(x, r));
  } else {
    rows_of(out, r) += own.matrix().asDiagonal() * rows_of(x, r);
  }
}

// Adds the sum of each column of a contiguous row-major matrix to `sums`.
template <class Dense>
void add_column_sums(const Dense& m, double* sums) {
  if (m.cols() == 1) {
    *sums += flat(m).sum();
    return;
  }
  // Eight rows at a time, as one long row.
  const Index k = m.cols(), whole = m.rows() / 8;
  Array lanes = Array::Zero(8 * k);
  for (Index i = 0; i < whole; ++i) lanes += flat(m).segment(i * 8 * k, 8 * k);
  lanes.head(m.rows() % 8 * k) += flat(m).tail(m.rows() % 8 * k);
  for (Index i = 0; i < 8; ++i) Eigen::Map<Array>(sums, k) += lanes.segment(i * k, k);
}

}  // namespace pyprep
