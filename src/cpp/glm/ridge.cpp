#include "glm/ridge.h"

#include <map>
#include <optional>

#include "linalg/basis.h"
#include "linalg/cholesky.h"

namespace pyprep {

namespace {

// Solves (G + ridge) x = b by iterative refinement on the factor of a float32 G, if that converges
// quickly. Each step then gains several digits for one pass over the table.
std::optional<Matrix> solve_in_mixed_precision(const Design& a, bool of_rows, bool centered,
                                               double ridge, const Matrix& b) {
  Matrix g = a.gram<float>(of_rows);
  g.diagonal().array() += ridge;
  // Centred rows sum to zero. That direction plays no part in the weights, and is held firmly.
  if (of_rows && centered) g.array() += g.diagonal().mean() / volume(g.rows());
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
  Matrix solution = wide ? std::move(targets) : a.transposed_times(view(targets));
  const auto finish = [&](const Matrix& x) -> Matrix {
    return unit * (wide ? a.transposed_times(view(x)) : x);
  };
  // Only columns of like size fit float32 in one unit.
  const bool alike = (spreads == 0 || spreads * unit > 1e-8).all() && !sample.weights;
  const double mixed = a.gram_cost(wide, true) + 3 * a.round_trip_cost(alphas.size()) + 1e6;
  if (alike && (alphas == alphas[0]).all() && mixed < a.gram_cost(wide, false)) {
    const double ridge = alphas[0] * unit * unit;
    const auto x = solve_in_mixed_precision(a, wide, sample.center, ridge, solution);
    if (x) return finish(*x);
  }
  Matrix g = a.gram<double>(wide);
  const Vector diagonal = g.diagonal();
  std::map<double, Indices> columns_by_alpha;
  for (Index t = 0; t < alphas.size(); ++t) columns_by_alpha[alphas[t]].push_back(t);
  for (const auto& [alpha, columns] : columns_by_alpha) {
    g.diagonal() = diagonal.array() + alpha * unit * unit;
    solution(Eigen::all, columns) = solve_semidefinite(g, solution(Eigen::all, columns));
  }
  return finish(solution);
}

}  // namespace pyprep
