#include "glm/ridge.h"

#include <map>

#include "linalg/cholesky.h"

namespace pyprep {

Matrix ridge_weights(const Sample& sample, Matrix targets, const Array& alphas) {
  const bool wide = sample.x.rows < sample.x.cols;
  // One unit for all columns, since the penalty and the shortest solution depend on their ratios.
  const double spread = column_spread(sample.moments, sample.center).maxCoeff();
  const double unit = inverse_unit(std::max(spread, std::sqrt(alphas.minCoeff())));
  const Design a = sample.design(Array::Constant(sample.x.cols, unit));
  if (sample.weights) {
    targets =
        Eigen::Map<const Vector>(sample.weights, targets.rows()).cwiseSqrt().asDiagonal() * targets;
  }
  Matrix g = a.gram<double>(wide);
  const Vector diagonal = g.diagonal();
  Matrix solution = wide ? std::move(targets) : a.transposed_times(view(targets));
  std::map<double, Indices> columns_by_alpha;
  for (Index t = 0; t < alphas.size(); ++t) columns_by_alpha[alphas[t]].push_back(t);
  for (const auto& [alpha, columns] : columns_by_alpha) {
    g.diagonal() = diagonal.array() + alpha * unit * unit;
    solution(Eigen::all, columns) = solve_semidefinite(g, solution(Eigen::all, columns));
  }
  return unit * (wide ? a.transposed_times(view(solution)) : solution);
}

}  // namespace pyprep
