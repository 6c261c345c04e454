#include "glm/fit.h"

#include <numeric>
#include <optional>
#include <utility>

#include "base/host.h"
#include "base/product.h"
#include "base/sparse_copy.h"
#include "glm/coordinates.h"
#include "glm/dual_start.h"
#include "glm/local_objective.h"
#include "linalg/cholesky.h"
#include "linalg/pca.h"
#include "stats/outliers.h"

namespace pyprep {
namespace {

// The weights to start from, at which the objective is left.
Matrix start_weights(Objective& objective, const Coordinates& coordinates,
                     const Vector& null_intercepts, Matrix start, const FitOptions& options) {
  const bool iterates = options.newton.max_iter > 0;
  Matrix cold = allocate_zeros(objective.features + 1, objective.outputs, "the solver's vectors");
  if (options.centers() && iterates) cold.bottomRows(1) = null_intercepts.transpose();
  objective.move_to(cold);
  if (start.size() == 0) return cold;

  Matrix warm = coordinates.to_weights(std::move(start));
  const Penalty penalty = coordinates.penalty(options.path[0]);
  if (objective.outputs > 1 && penalty.smooth()) warm.colwise() -= Vector(warm.rowwise().mean());
  const double cold_value = objective.totals().loss;
  objective.move_to(warm);
  // A start from other data can be far worse than none, and saturate every row.
  if (objective.totals().loss + penalty.value(warm) <= 4 * cold_value || !iterates) return warm;
  objective.move_to(cold);
  return cold;
}

// The length of step i of a path over that of the step before, in the logarithm of the strength; or
// zero if the grid is too coarse there to extrapolate along.
double step_ratio(const std::vector<Strength>& path, Index i) {
  if (i < 2) return 0;
  const auto total = [&](Index at) { return path[at].l1 + path[at].l2; };
  const double next = std::log(total(i - 1) / total(i)),
               last = std::log(total(i - 2) / total(i - 1));
  return next > 0 && next < std::min(1.0, 2 * last) ? next / last : 0;
}

Path solve_path(Objective& objective, const Coordinates& coordinates, const Vector& null_intercepts,
                Matrix start, const FitOptions& options) {
  const Index outputs = objective.outputs, size = objective.features + 1,
              count = length(options.path);
  require_memory(size, outputs, 12, "the solver's vectors");
  Path path{allocate(count * outputs, size, "the coefficient path"), {}};
  Matrix weights =
      start_weights(objective, coordinates, null_intercepts, std::move(start), options);
  Matrix previous;  // The solution before the latest.
  std::unique_ptr<Stepper> stepper;
  bool was_smooth = false;
  for (Index i = 0; i < count; ++i) {
    const Penalty penalty = coordinates.penalty(options.path[i]);
    const bool smooth = penalty.smooth() && !options.coordinate_descent;
    const Matrix before = count > 2 ? std::exchange(previous, weights) : Matrix();
    if (std::exchange(was_smooth, smooth) != smooth || !stepper) {
      stepper = smooth ? make_smooth_stepper(objective) : make_sparse_stepper(objective);
    } else if (const double ratio = step_ratio(options.path, i); ratio > 0) {
      extrapolate(objective, *stepper, penalty, before, ratio, weights);
    }
    const auto write = [&](const Matrix& w) {
      const auto model = rows_of(path.models, {i * outputs, (i + 1) * outputs});
      coordinates.write_model(w, penalty, model);
      return model;
    };
    Monitor monitor;
    if (options.monitor) {
      monitor = [&](const NewtonSummary& summary, const Matrix& w) {
        return options.monitor(summary, [&] { return Matrix(write(w)); });
      };
    }
    path.summaries.push_back(
        minimize(objective, *stepper, penalty, weights, options.newton, monitor));
    write(weights);
  }
  if (options.path.back().l1 == kInfinity) {
    path.largest_pull = coordinates.largest_pull(objective.gradient());
  }
  return path;
}

// A small table is read so often that it pays to convert and map it once.
Design copied_if_small(Design design, Index outputs) {
  const Table& x = design.table();
  if (x.sparse() || x.rows < x.cols) return design;
  if (x.entries() > (design.reads_in_place(outputs) ? 1 << 16 : 1 << 19)) return design;
  Indices all(x.cols);
  std::iota(all.begin(), all.end(), 0);
  return design.dense_copy(all);
}

Path fit_directly(const Table& x, const Moments& moments, const Loss& loss,
                  const FitOptions& options, bool outliers) {
  const Coordinates coordinates(moments, options);
  Design design = Design::standardized(x, moments, options.centers(), coordinates.scale());
  LocalObjective objective(copied_if_small(std::move(design), loss.outputs), loss,
                           options.fit_intercept, outliers);
  const Vector intercepts = loss.null_intercepts(loss.target_summary(x.rows));
  Matrix start = options.start.transpose();
  if (start.size() == 0) start = dual_start(x, moments, loss, intercepts, options);
  return solve_path(objective, coordinates, intercepts, std::move(start), options);
}

// Calls solve(options) on a smaller problem, whose models `widen` turns into those of the whole.
template <class Widen, class Solve>
Path fit_reduced(const FitOptions& options, Widen&& widen, Solve&& solve) {
  FitOptions inner = options;
  if (options.monitor) {
    inner.monitor = [&](const NewtonSummary& summary, const std::function<Matrix()>& model) {
      return options.monitor(summary, [&] { return widen(model()); });
    };
  }
  Path path = solve(inner);
  path.models = widen(path.models);
  return path;
}

bool suits_row_span(const Table& x, const Loss& loss, const FitOptions& options) {
  const auto ridge = [](const Strength& s) { return s.l1 == 0 && s.l2 > 0; };
  const bool plain = !options.positive && !options.coordinate_descent &&
                     options.factors.size() == 0 && options.start.size() == 0 &&
                     std::all_of(options.path.begin(), options.path.end(), ridge);
  // XX' must cost less than the passes over X that it saves.
  const Index most_rows = std::min<Index>(900 + 150 * loss.outputs * length(options.path), 4000);
  const bool short_enough =
      x.sparse() ? loss.family == Family::kLogistic && x.rows <= 3072 : x.rows <= most_rows;
  return plain && x.cols > 2 * x.rows && short_enough;
}

// Sparse passes are cheap, and only rows that are long beside the penalty need very many. The
// numbers are measured on word counts.
bool row_span_pays(const Design& sparse, double trace, const Loss& loss,
                   const FitOptions& options) {
  const Index n = sparse.rows(), outputs = loss.outputs;
  const double curvature = (outputs > 1 ? 0.4 : 0.05) * trace / volume(n);
  const double pass = sparse.round_trip_cost(outputs) + volume(10, sparse.cols(), outputs);
  const double factor = hessian_cost(n, n, {kInfinity, true}) + cholesky_cost(n);
  double saved = -cholesky_cost(n);
  for (const Strength& strength : options.path) {
    const double passes = std::min(10 * std::sqrt(1 + curvature / strength.l2), 2000.0);
    saved += passes * pass - volume(6 + 2 * outputs) * factor;
  }
  return saved > 0 && saved > sparse.gram_cost(true, false) && can_spare(volume(32, n, n));
}

// Fits `small`, whose margins and penalties are those of `design` at the weights that `lift` gives.
template <class Lift>
Path fit_in_place_of(const Design& design, const Moments& moments, const Table& small,
                     const Loss& loss, const FitOptions& options, Lift&& lift) {
  Moments own = column_moments(small, loss.weights, Missing::kRefuse), bulk = moments;
  // Any constant part of its margins is not the centred design's, and goes to the intercept.
  Vector means = Vector::Zero(small.cols);
  for (Index j = 0; options.centers() && j < small.cols; ++j) means[j] = own[j].mean;
  const auto widen = [&](const Matrix& models) {
    const Index p = design.cols();
    Matrix wide = allocate(models.rows(), p + 1, "the coefficient path");
    wide.leftCols(p) = lift(Matrix(models.leftCols(small.cols).transpose())).transpose();
    wide.rightCols(1) = models.rightCols(1) + models.leftCols(small.cols) * means -
                        wide.leftCols(p) * design.map().shift.matrix();
    return wide;
  };
  const bool outliers = loss.family == Family::kLogistic && describe_bulk(design.table(), bulk);
  if (outliers) describe_bulk(small, own);
  return fit_reduced(options, widen, [&](const FitOptions& inner) {
    return fit_directly(small, own, loss, inner, outliers);
  });
}

// With a plain L2 penalty the optimum lies in the span of the rows. If XX' = LL', the n x n table L
// has the same margins and penalties there, so a wide problem is solved on it instead. That needs
// the rounding in XX' to be far below the penalty, or below every pivot. Otherwise the scores on
// the principal axes serve, which take longer, and the room of a second X.
std::optional<Path> fit_in_row_span(const Table& x, const Moments& moments, const Loss& loss,
                                    const FitOptions& options) {
  const double trace = moments[0].weight * column_spread(moments, options.centers()).square().sum();
  if (!(trace > 1e-200 && trace < 1e200)) return std::nullopt;
  Design design = Design::standardized(x, moments, options.centers(), Array::Ones(x.cols));
  design.use_summary(moments, {});
  if (x.sparse() && !row_span_pays(design, trace, loss, options)) return std::nullopt;
  Matrix products = design.gram<double>(true);
  const bool strong = std::all_of(options.path.begin(), options.path.end(), [&](const Strength& s) {
    return kEpsilon * trace < 1e-5 * s.l2;
  });
  if (!strong && options.centers()) design.part_centered_rows(products);
  const Cholesky cholesky(products, 1e-14);
  if ((strong && cholesky.damping() < 1e-11) || cholesky.least_pivot() > 1e-9) {
    const Table small = Table::owning(cholesky.factor(), /*transposed=*/true);
    return fit_in_place_of(design, moments, small, loss, options, [&](Matrix weights) {
      return design.transposed_times(view(cholesky.solve_factor(std::move(weights))));
    });
  }
  if (x.sparse() || !can_spare(24 * x.entries())) return std::nullopt;
  PcaOptions all;
  all.n_components = x.rows;
  const PcaResult pca = principal_axes({x, moments, loss.weights, options.centers()}, all);
  const View axes =
      view(pca.components).row_range({0, (pca.singular_values.array() > 0).count()}).transposed();
  return fit_in_place_of(design, moments, Table::owning(design.times(axes)), loss, options,
                         [&](const Matrix& weights) { return multiply(axes, view(weights)); });
}

// Hashed features leave most columns empty. Their weights are zero, and need no room meanwhile.
Path fit_on_columns(const Table& x, const Moments& moments, const Loss& loss, FitOptions options,
                    const Indices& used) {
  Moments own;
  for (const Index j : used) own.push_back(moments[j]);
  if (options.factors.size() > 0) options.factors = Array(options.factors(used));
  const auto widen = [&](const Matrix& models) {
    Matrix wide = allocate_zeros(models.rows(), x.cols + 1, "the coefficient path");
    wide(Eigen::all, used) = models.leftCols(length(used));
    wide.rightCols(1) = models.rightCols(1);
    return wide;
  };
  return fit_reduced(options, widen, [&](const FitOptions& inner) {
    return fit_path(sparse_columns(x, used), std::move(own), loss, inner);
  });
}

}  // namespace

Path fit_path(const Table& x, Moments moments, const Loss& loss, const FitOptions& options) {
  // The copy that this takes must be small beside the weights that it saves.
  if (x.sparse() && options.start.size() == 0 && x.entries() < volume(8, x.cols, loss.outputs)) {
    const Indices used = nonzero_columns(moments);
    if (!used.empty() && 2 * length(used) < x.cols) {
      return fit_on_columns(x, moments, loss, options, used);
    }
  }
  if (suits_row_span(x, loss, options)) {
    if (auto path = fit_in_row_span(x, moments, loss, options)) return std::move(*path);
  }
  const bool outliers = loss.family == Family::kLogistic && describe_bulk(x, moments);
  return fit_directly(x, moments, loss, options, outliers);
}

Path fit_remote_path(Index rows, const Table& some_rows, Moments moments,
                     const Vector& class_weights, const FitOptions& options,
                     const EvaluateAll& evaluate) {
  const bool outliers = describe_bulk(some_rows, moments);
  const Coordinates coordinates(moments, options);
  Loss loss;
  loss.outputs = Loss::outputs_for(class_weights.size());
  RemoteObjective objective(
      rows, loss.outputs, coordinates.reach(), outliers,
      [&](const Matrix& w) { return evaluate(moments, coordinates.scale(), w); });
  return solve_path(objective, coordinates, loss.null_intercepts(class_weights),
                    options.start.transpose(), options);
}

Evaluation evaluate_rows(const Table& x, const Moments& moments, const Loss& loss,
                         const FitOptions& options, const Array& scale, const Matrix& weights) {
  LocalObjective objective(Design::standardized(x, moments, options.centers(), scale), loss,
                           options.fit_intercept);
  objective.move_to(weights);
  Indices all(weights.size());
  std::iota(all.begin(), all.end(), 0);
  return {objective.totals(), objective.gradient(), objective.hessian(all, {})};
}

}  // namespace pyprep
