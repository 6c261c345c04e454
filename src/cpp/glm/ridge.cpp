#include "glm/ridge.h"

#include <map>
#include <optional>

#include "base/product.h"
#include "linalg/basis.h"
#include "linalg/cholesky.h"

namespace pyprep {

namespace {

// Centred rows are dependent. That direction plays no part in the weights, and is held firmly.
template <class T>
Matrix products(const Design& a, const Sample& sample, bool of_rows) {
  Matrix g = a.gram<T>(of_rows);
  if (!of_rows || !sample.center) return g;
  Vector roots = Vector::Ones(g.rows());
  if (sample.weights) roots = Eigen::Map<const Vector>(sample.weights, g.rows()).cwiseSqrt();
  roots.normalize();
  g.noalias() += g.diagonal().mean() * roots * roots.transpose();
  return g;
}

// Solves (G + ridge) x = b by iterative refinement on the factor of a float32 G, if that converges
// quickly. Each step then gains several digits for one pass over the table.
std::optional<Matrix> solve_in_mixed_precision(const Design& a, const Sample& sample, bool of_rows,
                                               double ridge, const Matrix& b) {
  Matrix g = products<float>(a, sample, of_rows);
  g.diagonal().array() += ridge;
  const Vector spread = g.diagonal().cwiseSqrt();
  const Cholesky cholesky(g);
  if (!(cholesky.least_pivot() > 1e-4)) return std::nullopt;
  const auto sizes = [&](const Matrix& m) {
    return squared_column_norms(spread.asDiagonal() * m).sqrt().eval();
  };
  Matrix x = cholesky.solve(b);
  const Array whole = sizes(x);
  double last = 1;
  for (int step = 0; step < 5; ++step) {
    const Matrix change = cholesky.solve(Matrix(b - a.gram_times(of_rows, view(x)) - ridge * x));
    x += change;
    const double size = (whole > 0).select(sizes(change) / whole, 0).maxCoeff();
    if (!(size < 0.02 * last)) break;
    if (size * (size / last) <= 1e-14) return x;
    last = size;
  }
  return std::nullopt;
}

// A Gram matrix loses the directions in which columns nearly cancel. The principal axes keep them,
// and leave out only those without any variance, which gives the shortest of many solutions.
Matrix solve_along_axes(const Sample& sample, const Design& a, double unit, const Matrix& targets,
                        const Array& ridges) {
  PcaOptions options;
  options.n_components = std::min(a.rows(), a.cols());
  const PcaResult pca = principal_axes(sample, options);
  const Index rank = (pca.singular_values.array() > 0).count();
  const View axes = view(pca.components).row_range({0, rank});
  const Array squares = (unit * pca.singular_values.head(rank)).array().square();
  Matrix x = Matrix::Zero(a.cols(), targets.cols());
  for (int step = 0; step < 3; ++step) {  // The later ones remove rounding.
    const Matrix residuals = step > 0 ? targets - a.times(view(x)) : targets;
    const Matrix downhill = a.transposed_times(view(residuals)) - x * ridges.matrix().asDiagonal();
    Matrix along = multiply(axes, view(downhill));
    for (Index t = 0; t < along.cols(); ++t) along.col(t).array() /= squares + ridges[t];
    multiply_add(target(x), axes.transposed(), view(along));
  }
  return x;
}

}  // namespace

Matrix ridge_weights(const Sample& sample, Matrix targets, const Array& alphas) {
  const bool wide = sample.x.rows < sample.x.cols;
  // One unit for all columns, since the penalty and the shortest solution depend on their ratios.
  const Array spreads = column_spread(sample.moments, sample.center);
  const double unit = inverse_unit(std::max(spreads.maxCoeff(), std::sqrt(alphas.minCoeff())));
  const Design a = sample.design(Array::Constant(sample.x.cols, unit));
  if (sample.weights) {
    targets =
        Eigen::Map<const Vector>(sample.weights, targets.rows()).cwiseSqrt().asDiagonal() * targets;
  }
  Matrix solution = wide ? targets : a.transposed_times(view(targets));
  const auto finish = [&](const Matrix& x) -> Matrix {
    return unit * (wide ? a.transposed_times(view(x)) : x);
  };
  // Only columns of like size fit float32 in one unit.
  const bool alike = (spreads == 0 || spreads * unit > 1e-8).all() && !sample.weights;
  const double mixed = a.gram_cost(wide, true) + 3 * a.round_trip_cost(alphas.size()) + 1e6;
  if (alike && (alphas == alphas[0]).all() && mixed < a.gram_cost(wide, false)) {
    const double ridge = alphas[0] * unit * unit;
    const auto x = solve_in_mixed_precision(a, sample, wide, ridge, solution);
    if (x) return finish(*x);
  }
  Matrix g = products<double>(a, sample, wide);
  const Vector diagonal = g.diagonal();
  std::map<double, Indices> columns_by_alpha;
  for (Index t = 0; t < alphas.size(); ++t) columns_by_alpha[alphas[t]].push_back(t);
  for (const auto& [alpha, columns] : columns_by_alpha) {
    g.diagonal() = diagonal.array() + alpha * unit * unit;
    const Cholesky cholesky(g);
    if (!(cholesky.least_pivot() > 1e-9)) {
      return unit * solve_along_axes(sample, a, unit, targets, alphas * unit * unit);
    }
    solution(Eigen::all, columns) = cholesky.solve(Matrix(solution(Eigen::all, columns)));
  }
  return finish(solution);
}

}  // namespace pyprep
