#include "glm/fit.h"

#include <numeric>
#include <optional>
#include <utility>

#include "base/host.h"
#include "base/sparse_copy.h"
#include "glm/coordinates.h"
#include "glm/dual_start.h"
#include "glm/local_objective.h"
#include "glm/rounded_objective.h"
#include "glm/row_span.h"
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

template <class Kind>
Path solve_path(Kind& objective, const Coordinates& coordinates, const Vector& null_intercepts,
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
    if (stepper) stepper->new_penalty();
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
    if constexpr (std::is_same_v<Kind, RoundedObjective>) {
      path.summaries.push_back(
          objective.minimize(*stepper, penalty, weights, options.newton, monitor));
    } else {
      path.summaries.push_back(
          minimize(objective, *stepper, penalty, weights, options.newton, monitor));
    }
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
  const Vector intercepts = loss.null_intercepts(loss.target_summary(x.rows));
  Matrix start = options.start.transpose();
  if (start.size() == 0) start = dual_start(x, moments, loss, intercepts, options);
  if (!outliers && RoundedObjective::suits(x, loss, options)) {
    RoundedObjective objective(design, moments, loss, options.fit_intercept);
    return solve_path(objective, coordinates, intercepts, std::move(start), options);
  }
  LocalObjective objective(copied_if_small(std::move(design), loss.outputs), loss,
                           options.fit_intercept, outliers);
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

Path fit_in_row_span(const Table& x, const Moments& moments, const RowSpan& span, const Loss& loss,
                     FitOptions options) {
  Moments own = column_moments(span.table, loss.weights, Missing::kRefuse), bulk = moments;
  const auto means_of = [&](const Moments& columns) {
    Vector means = Vector::Zero(length(columns));
    for (Index j = 0; options.centers() && j < means.size(); ++j) means[j] = columns[j].mean;
    return means;
  };
  // The intercepts keep the mean margins as they are.
  const auto convert = [](const Matrix& models, const auto& map, const Vector& from,
                          const Vector& to) {
    const auto weights = models.leftCols(from.size());
    Matrix out = allocate(models.rows(), to.size() + 1, "the coefficient path");
    out.leftCols(to.size()) = map(weights.transpose()).transpose();
    out.rightCols(1) = models.rightCols(1) + weights * from - out.leftCols(to.size()) * to;
    return out;
  };
  const Vector own_means = means_of(own), means = means_of(moments);
  const auto widen = [&](const Matrix& models) {
    return convert(models, span.lift, own_means, means);
  };
  if (options.start.size() > 0)
    options.start = convert(options.start, span.project, means, own_means);
  options.factors = Array();
  const bool outliers = loss.family == Family::kLogistic && describe_bulk(x, bulk);
  if (outliers) describe_bulk(span.table, own);
  return fit_reduced(options, widen, [&](const FitOptions& inner) {
    return fit_directly(span.table, own, loss, inner, outliers);
  });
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
  if (const auto span = row_span(x, moments, loss, options)) {
    return fit_in_row_span(x, moments, *span, loss, options);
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
