#include "linalg/pca.h"

#include <cmath>

#include "base/host.h"
#include "base/parallel.h"
#include "base/product.h"
#include "linalg/basis.h"
#include "linalg/cholesky.h"

namespace pyprep {
namespace {

// The Gram matrix of the columns, each brought near unit size by the scale returned with it.
std::pair<Matrix, Array> scaled_gram(const Sample& sample) {
  require_memory(sample.x.cols, sample.x.cols, 1.1, "a covariance matrix");
  Array scale = column_spread(sample.moments, sample.center).unaryExpr(&inverse_unit);
  const Design a = sample.design(scale);
  return {a.gram<double>(false), std::move(scale)};
}

// Right singular vectors from left ones, not yet divided by their lengths, which are returned.
Array to_right_vectors(const Design& a, Matrix& vectors) {
  vectors = a.transposed_times(view(vectors));
  return squared_column_norms(vectors).sqrt();
}

// Orthonormalises the columns from `head` on, and adds columns up to `count`. Those that are added
// depend only on the span of the others, and so not on the method or the order of the rows.
void complete(Matrix& vectors, Array& lengths, Index head, Index count) {
  for_ranges(vectors.rows(), volume(vectors.cols()), [&](Range rows) {
    rows_of(vectors, rows) = rows_of(vectors, rows) * lengths.inverse().matrix().asDiagonal();
  });
  lengths.setOnes(count);
  require_memory(vectors.rows(), count, 4, "principal components");
  Matrix tail = Matrix::Zero(vectors.rows(), count - head);
  tail.leftCols(vectors.cols() - head) = vectors.rightCols(vectors.cols() - head);
  orthonormalize(tail, view(vectors).col_range({0, head}));
  vectors = with_columns(view(vectors).col_range({0, head}), count);
  vectors.rightCols(count - head) = tail;
}

}  // namespace

GramProblem gram_problem(const Sample& sample, const Design& a, bool float32) {
  const Array scale = std::sqrt(sample.moments[0].weight) * a.map().scale.abs();
  return {a,
          a.rows() < a.cols(),
          scale * column_spread(sample.moments, sample.center),
          scale * a.map().shift.abs(),
          float32,
          sample.known.float32};
}

PcaResult principal_axes(const Sample& sample, const PcaOptions& options) {
  const Index p = sample.x.cols;
  const Array spread = column_spread(sample.moments, sample.center);
  Array scale = options.column_scale.size() ? options.column_scale : Array::Ones(p);
  const double unit = inverse_unit((spread * scale.abs()).maxCoeff());
  scale *= unit;
  const Design a = sample.design(scale);
  const GramProblem problem = gram_problem(sample, a, options.float32);
  const Index solved = std::min(options.n_components, problem.size());
  auto [pairs, rest] = gram_spectrum(problem, solved, options.fraction, options.method);

  const Index k = std::max(options.n_components, pairs.values.size());
  // Centring costs one rank.
  const Index rank = std::min((pairs.values.array() > 0).count(), sample.x.rows - sample.center);
  Vector values = Vector::Zero(k);
  values.head(rank) = pairs.values.head(rank);
  Matrix vectors = rank == 0 ? Matrix(p, 0) : std::move(pairs.vectors);
  if (rank < vectors.cols()) vectors = with_columns(view(vectors).col_range({0, rank}), rank);
  Array lengths = Array::Ones(rank);
  Index orthogonal = rank;
  if (problem.of_rows && rank > 0) {
    lengths = to_right_vectors(a, vectors);
    // Where values repeat, float32 rounds every entry of AA' alike. The lengths lack that error.
    for (Index i = 0; options.float32 && i < rank && values[i] > kResolved * values[0]; ++i) {
      values[i] = std::min(lengths[i] * lengths[i], i > 0 ? values[i - 1] : kInfinity);
    }
    // Vectors of small singular values carry magnified traces of the large ones.
    const double floor = options.float32 && 4 * k <= a.rows() ? 1 : 100 * kResolved;
    orthogonal = (values.array() > floor * values[0]).count();
  }
  if (orthogonal < k) complete(vectors, lengths, orthogonal, k);
  PcaResult result{transposed(vectors, lengths.inverse()), values.cwiseSqrt() / unit,
                   problem.column_norms.matrix().norm() / unit, std::sqrt(rest) / unit};
  fix_signs(result.components);
  return result;
}

Matrix covariance(const Sample& sample, double divisor) {
  auto [sum, scale] = scaled_gram(sample);
  const Array unit = scale.inverse();
  for (Index i = 0; i < sum.rows(); ++i) {
    sum.row(i) = sum.row(i).array() / divisor * unit[i] * unit.transpose();
  }
  return std::move(sum);
}

Matrix scatter_factor(const Sample& sample) {
  if (sample.x.rows > sample.x.cols) {
    const auto [sum, scale] = scaled_gram(sample);
    if (const Cholesky cholesky(sum); cholesky.least_pivot() > 1e-4) {
      return cholesky.factor() * scale.inverse().matrix().asDiagonal();
    }
  }
  // On columns of like size, each keeps its own digits.
  const Array spread = column_spread(sample.moments, sample.center);
  PcaOptions options;
  options.n_components = std::min(sample.x.rows, sample.x.cols);
  options.column_scale = spread.unaryExpr(&inverse_unit);
  const PcaResult axes = principal_axes(sample, options);
  const Vector units = (spread > 0).select(options.column_scale.inverse(), 0);
  return axes.singular_values.asDiagonal() * axes.components * units.asDiagonal();
}

}  // namespace pyprep
