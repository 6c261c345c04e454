// The parts of Design that sum over whole rows or columns: its Gram matrices, by whichever shortcut
// the table allows, and what a subspace leaves of them.
#include "base/host.h"
#include "base/parallel.h"
#include "base/product.h"
#include "base/random.h"
#include "base/sparse.h"
#include "base/sparse_copy.h"
#include "linalg/design.h"
#include "stats/lattice.h"

namespace pyprep {
namespace {

// Whether a sparse A'A or AA' can come from the pairs of stored entries. Centring it afterwards
// must not cancel, and no product may leave the range of float64.
bool suits_pairs(const Moments& moments) {
  const auto in_range = [](double size) { return size > 1e-80 && size < 1e80; };
  return in_range(moments[0].weight) &&
         std::all_of(moments.begin(), moments.end(), [&](const ColumnMoments& m) {
           return std::abs(m.mean) <= 8 * m.deviation &&
                  (m.deviation == 0 || in_range(m.deviation));
         });
}

}  // namespace

void Design::use_summary(const Moments& moments, const KnownProducts& known) {
  moments_ = &moments;
  known_ = known.products.size() > 0 ? &known : nullptr;
  sums_pairs_ = x_.sparse() && suits_pairs(moments);
  if (row_scale_.size() > 0) return;
  lattice_[false] = may_lie_on_lattice(x_, moments, false);
  lattice_[true] = x_.all_float32() && may_lie_on_lattice(x_, moments, true);
}

// Turns the products of the standardised columns into A'A.
Matrix Design::from_standardized(Matrix products) const {
  Array spreads(cols()), means(cols());
  for (Index j = 0; j < cols(); ++j) {
    const ColumnMoments& m = (*moments_)[j];
    spreads[j] = m.deviation * map_.scale[j];
    means[j] =
        (m.mean - map_.shift[j]) * map_.scale[j] + (m.mean_low * map_.scale[j] + map_.offset[j]);
  }
  for_ranges(cols(), volume(cols()), [&](Range some) {
    for (Index i = some.begin; i < some.end; ++i) {
      auto row = flat(rows_of(products, {i, i + 1}));
      row = row * (spreads[i] * spreads) + volume(rows()) * (means[i] * means);
    }
  });
  mirror_upper(products);
  return products;
}

Matrix Design::sparse_row_products() const {
  const Table by_columns = x_.storage == Storage::kCsc ? x_ : in_other_format(x_);
  Matrix g = sparse_gram(by_columns.compressed, map_.scale);
  const Array mean = map_.shift * map_.scale;
  const Vector pull = mean * map_.scale;
  const Array overlaps = flat(sparse_product(x_, false, view(pull))) - mean.square().sum() / 2;
  const Array weights = row_scale_.size() ? row_scale_ : Array::Ones(rows());
  for_ranges(rows(), volume(rows()), [&](Range some) {
    for (Index i = some.begin; i < some.end; ++i) {
      auto row = flat(rows_of(g, {i, i + 1}));
      row = (weights[i] * weights > 0)
                .select((row - (overlaps[i] + overlaps)) * (weights[i] * weights), 0);
    }
  });
  return g;
}

Matrix Design::sparse_column_products() const {
  const Table by_rows = x_.storage == Storage::kCsr ? x_ : in_other_format(x_);
  Matrix g = sparse_gram(by_rows.compressed, row_scale_);
  const Array& shift = map_.shift;  // The mean, or zero.
  for (Index i = 0; i < cols(); ++i) {
    auto row = flat(rows_of(g, {i, i + 1}));
    row = (row - (*moments_)[0].weight * (shift[i] * shift)) * (map_.scale[i] * map_.scale);
  }
  return g;
}

bool Design::knows_gram(bool of_rows, bool float32) const {
  return known_ && !of_rows && (float32 || !known_->float32);
}

// Fills the rows of `out` with some rows of a dense A, or with some of its columns.
template <class T>
void Design::copy_lines(bool columns, Range some, Strided<T> out) const {
  const Range block_rows = columns ? Range{0, rows()} : some;
  const Strided<T> block = out.transposed_if(columns);
  copy_block(x_, map_, block_rows, columns ? some : Range{0, cols()}, block);
  if (row_scale_.size() == 0) return;
  const auto scale = row_scale_.segment(block_rows.begin, block_rows.size()).template cast<T>();
  using Run = Eigen::Map<Eigen::Array<T, Eigen::Dynamic, 1>>;
  for (Index i = 0; i < block.rows; ++i) {  // A row without weight may have overflowed T.
    for (Index j = 0; scale[i] == 0 && j < block.cols; ++j) block(i, j) = 0;
  }
  const bool by_rows = block.col_stride == 1;
  for (Index i = 0; by_rows && i < block.rows; ++i) Run(block.row(i), block.cols) *= scale[i];
  for (Index j = 0; !by_rows && j < block.cols; ++j) Run(block.col(j), block.rows) *= scale;
}

template <class T>
Matrix Design::gram(bool of_rows) const {
  constexpr bool kFloat32 = std::is_same_v<T, float>;
  if (knows_gram(of_rows, kFloat32)) return from_standardized(known_->products);
  if (auto exact = lattice_[kFloat32] && !of_rows ? lattice_products(x_, *moments_, kFloat32)
                                                  : std::nullopt) {
    return from_standardized(std::move(*exact));
  }
  const Index size = of_rows ? rows() : cols();
  if (sums_pairs_) return of_rows ? sparse_row_products() : sparse_column_products();
  if (x_.sparse()) {
    Matrix out = allocate(size, size, "a matrix of cross-products");
    const auto times = gram_operator(of_rows);
    Range{0, size}.in_steps(24, [&](Range some) {
      const Matrix basis = Matrix::Identity(size, size).middleCols(some.begin, some.size());
      out.middleCols(some.begin, some.size()) = times(view(basis));
    });
    mirror_upper(out);
    return out;
  }
  const bool row_major = x_.row_major() && cols() > 8;
  const auto source = [&](Range some, Strided<T> out) { copy_lines(of_rows, some, out); };
  return scatter_matrix<T>(of_rows ? cols() : rows(), size, row_major != of_rows, source);
}

template Matrix Design::gram<float>(bool) const;
template Matrix Design::gram<double>(bool) const;

// The mean squared product of two rows is the sum of the squared covariances of the columns.
bool Design::looks_uncorrelated() const {
  constexpr Index kRows = 16;
  if (x_.sparse() || std::min(rows(), cols()) < 2 * kRows) return false;
  Matrix sample(kRows, cols());
  gather_rows(x_, map_, stratified_rows(rows(), kRows).data(), target(sample));
  Matrix products = pyprep::gram(view(sample).transposed());
  const double own = products.trace() / kRows;
  products.diagonal().setZero();
  return products.squaredNorm() / (kRows * (kRows - 1)) < 2 * own * own / volume(cols());
}

void Design::part_centered_rows(Matrix& row_products) const {
  const Vector column =
      (row_scale_.size() ? Vector(row_scale_) : Vector::Ones(rows())).normalized();
  row_products.noalias() += row_products.diagonal().mean() * column * column.transpose();
}

// Rows of A - AVV', or columns of A - VV'A, into contiguous rows.
template <class T>
RowSource<T> Design::residual_lines(bool of_rows, View v) const {
  return [this, of_rows, k = v.cols, forth = PackedFactor<T>(v, Eigen::RowVectorXd::Zero(v.cols)),
          back = PackedFactor<T>(v.transposed(), Eigen::RowVectorXd::Zero(v.rows))](
             Range some, Strided<T> out) {
    copy_lines(of_rows, some, out);
    MatrixOf<T> scores(out.rows, k), projected(out.rows, out.cols);
    forth.assign_product(target(scores), out.read_only());
    back.assign_product(target(projected), view(scores));
    using Row = Eigen::Map<Eigen::RowVectorX<T>>;
    for (Index i = 0; i < out.rows; ++i) Row(out.row(i), out.cols) -= projected.row(i);
  };
}

Matrix Design::residual_gram(bool of_rows, View v) const {
  return scatter_matrix(of_rows ? cols() : rows(), v.rows, true,
                        residual_lines<double>(of_rows, v));
}

template <class T>
Array Design::unexplained(bool of_rows, View v) const {
  constexpr Index kStep = 48;
  const Index size = v.rows;
  const RowSource<T> residual = residual_lines<T>(of_rows, v);
  const double line_cost = volume(size) * (kReadCost + volume(2, v.cols) * kMultiplyCost<T>);
  return sum_ranges(Partition(of_rows ? cols() : rows(), line_cost, volume(size), kStep),
                    [&](Range task) {
                      MatrixOf<T> lines(kStep, size);
                      Array sums = Array::Zero(size);
                      task.in_steps(kStep, [&](Range some) {
                        residual(some, target(lines).row_range({0, some.size()}));
                        for (Index i = 0; i < some.size(); ++i) {
                          sums += lines.row(i).array().template cast<double>().square().transpose();
                        }
                      });
                      return sums;
                    });
}

template Array Design::unexplained<float>(bool, View) const;
template Array Design::unexplained<double>(bool, View) const;

double Design::gram_cost(bool of_rows, bool float32) const {
  const Index size = of_rows ? rows() : cols();
  if (knows_gram(of_rows, float32)) return 0;
  if (lattice_[float32] && !of_rows) return lattice_cost(rows(), cols());
  if (sums_pairs_) {
    if (pairs_cost_[of_rows] == 0) pairs_cost_[of_rows] = sparse_gram_cost(x_, of_rows);
    return pairs_cost_[of_rows];
  }
  if (x_.sparse()) return round_trip_cost(24) * volume(ceil_div(size, 24));
  return scatter_cost(of_rows ? cols() : rows(), size, float32);
}

}  // namespace pyprep
