#include "glm/fit.h"

#include <numeric>

#include "base/host.h"
#include "base/product.h"
#include "glm/local_objective.h"
#include "linalg/cholesky.h"
#include "stats/outliers.h"

namespace pyprep {
namespace {

bool centers(const FitOptions& options) {
  return options.fit_intercept && options.intercept_scaling == 0;
}

Array factors_of(const FitOptions& options, Index features) {
  return options.factors.size() ? options.factors : Array(Array::Ones(features));
}

// Brings each column to unit spread, unless its penalty outweighs that spread.
Array standard_scale(const Moments& moments, const FitOptions& options) {
  double l2 = kInfinity;
  for (const Strength& strength : options.path) l2 = std::min(l2, strength.l2);
  const Array spread = column_spread(moments, centers(options));
  const Array floor = (factors_of(options, spread.size()) * l2 / moments[0].weight).sqrt();
  return (spread > 0).select(1 / spread.max(floor).max(1e-300), 0);
}

// Converts between the user's models and the solver's standardised weights.
class Coordinates {
 public:
  Coordinates(const Moments& moments, const FitOptions& options)
      : options_(options),
        features_(length(moments)),
        scale_(standard_scale(moments, options)),
        factors_(factors_of(options, features_)),
        mean_(Vector::Zero(features_)),
        variances_(features_ + 1),
        reach_(features_ + 1) {
    for (Index j = 0; centers(options) && j < features_; ++j) mean_[j] = moments[j].mean;
    variances_ << (column_spread(moments, centers(options)) * scale_).square(), intercept();
    for (Index j = 0; j < features_; ++j) {
      const double far = std::max(moments[j].max - mean_[j], mean_[j] - moments[j].min);
      reach_[j] = std::max(far, 0.0) * scale_[j];
    }
    reach_[features_] = 1;
  }

  const Array& scale() const { return scale_; }
  double intercept() const { return options_.fit_intercept; }

  Penalty penalty(Strength strength) const {
    const double own = options_.intercept_scaling > 0 ? 1 / options_.intercept_scaling : 0;
    Penalty penalty{Array(features_ + 1), Array(features_ + 1), variances_, reach_,
                    options_.positive};
    const Array share = factors_ * scale_;
    penalty.l1 << (share > 0).select((strength.l1 * share).min(1e300), 0),
        own > 0 ? strength.l1 * own : 0;
    penalty.l2 << (strength.l2 * share * scale_).min(1e300), strength.l2 * own * own;
    penalty.free_features =
        (scale_ > 0 &&
         (factors_ == 0 || Array::Constant(features_, strength.l1 + strength.l2) == 0))
            .count();
    penalty.held_features = (scale_ > 0).count() - penalty.free_features;
    return penalty;
  }

  Matrix to_weights(const Matrix& model) const {
    Matrix weights = model.transpose();
    auto coef = weights.topRows(features_);
    if (options_.positive) coef = coef.cwiseMax(0);
    weights.bottomRows(1) = intercept() * (weights.bottomRows(1) + mean_.transpose() * coef);
    coef = Vector((scale_ > 0).select(1 / scale_, 0)).asDiagonal() * coef;
    return weights;
  }

  // Unpenalised rows of a softmax can be shifted at will, and are made to sum to zero.
  void write_model(const Matrix& weights, const Penalty& penalty, MatrixMap model) const {
    const Index outputs = weights.cols();
    if (outputs == 1)
      flat(model) << flat(weights).head(features_) * scale_ + 0.0, weights(features_, 0);
    for (Index j = 0; outputs > 1 && j <= features_; ++j) {
      const bool free = penalty.l1[j] == 0 && penalty.l2[j] == 0;
      const double shift = free ? weights.row(j).mean() : 0, scale = j < features_ ? scale_[j] : 1;
      for (Index k = 0; k < outputs; ++k) model(k, j) = (weights(j, k) - shift) * scale + 0.0;
    }
    model.col(features_) -= model.leftCols(features_) * mean_;
    if (outputs > 1 && centers(options_))
      model.col(features_).array() -= model.col(features_).mean();
  }

  double largest_pull(const Matrix& gradient) const {
    const Array pull = gradient.topRows(features_).cwiseAbs().rowwise().maxCoeff();
    return (factors_ * scale_ > 0).select(pull / (factors_ * scale_), 0).maxCoeff();
  }

 private:
  const FitOptions& options_;
  Index features_;
  Array scale_, factors_;
  Vector mean_;
  Array variances_, reach_;
};

Path solve_path(Objective& objective, const Coordinates& coordinates, const Vector& null_intercepts,
                const FitOptions& options) {
  const Index outputs = objective.outputs, size = objective.features + 1;
  require_memory(size, outputs, 12, "the solver's vectors");
  Matrix weights = allocate_zeros(size, outputs, "the solver's vectors");
  if (centers(options) && options.newton.max_iter > 0)
    weights.bottomRows(1) = null_intercepts.transpose();
  const auto is_smooth = [&](const Penalty& p) {
    return p.smooth() && !options.coordinate_descent;
  };
  if (options.start.size() > 0) {
    // A start from other data can be far worse than none, and saturate every row.
    Matrix warm = coordinates.to_weights(options.start);
    const Penalty penalty = coordinates.penalty(options.path[0]);
    if (outputs > 1 && is_smooth(penalty)) warm.colwise() -= Vector(warm.rowwise().mean());
    objective.move_to(weights);
    const double cold_value = objective.totals().loss;
    objective.move_to(warm);
    if (objective.totals().loss + penalty.value(warm) <= 4 * cold_value ||
        options.newton.max_iter == 0) {
      weights = std::move(warm);
    } else {
      objective.move_to(weights);
    }
  } else {
    objective.move_to(weights);
  }

  Path path{allocate(length(options.path) * outputs, size, "the coefficient path"), {}};
  std::unique_ptr<Stepper> stepper;
  bool stepper_is_smooth = false;
  Matrix previous;  // The weights before the latest.
  for (const Strength& strength : options.path) {
    const Penalty penalty = coordinates.penalty(strength);
    const bool renewed = !stepper || stepper_is_smooth != is_smooth(penalty);
    if (renewed) {
      stepper_is_smooth = is_smooth(penalty);
      stepper = stepper_is_smooth ? make_smooth_stepper(objective) : make_sparse_stepper(objective);
    }
    const Index done = length(path.summaries), first = done * outputs;
    if (options.path.size() > 2) {
      Matrix latest = weights;
      const auto log_step = [&](Index i) {
        const Strength a = options.path[i - 1], b = options.path[i];
        return std::log((a.l1 + a.l2) / (b.l1 + b.l2));
      };
      if (done >= 2 && !renewed && log_step(done) > 0 &&
          log_step(done) < std::min(1.0, 2 * log_step(done - 1))) {
        extrapolate(objective, *stepper, penalty, previous, log_step(done) / log_step(done - 1),
                    weights);
      }
      previous = std::move(latest);
    }
    const auto write = [&](const Matrix& w) {
      const auto model = rows_of(path.models, {first, first + outputs});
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
  if (options.path.back().l1 == kInfinity)
    path.largest_pull = coordinates.largest_pull(objective.gradient());
  return path;
}

Path fit_directly(const Table& x, const Moments& moments, const Loss& loss,
                  const FitOptions& options, bool outliers) {
  const Coordinates coordinates(moments, options);
  LocalObjective objective(Design::standardized(x, moments, centers(options), coordinates.scale()),
                           loss, coordinates.intercept(), outliers);
  return solve_path(objective, coordinates, loss.null_intercepts(loss.target_summary(x.rows)),
                    options);
}

bool suits_row_span(const Table& x, const Moments& moments, const Loss& loss,
                    const FitOptions& options) {
  const bool plain = !x.sparse() && !options.positive && !options.coordinate_descent &&
                     options.factors.size() == 0 && options.start.size() == 0 &&
                     x.cols > 2 * x.rows;
  if (!plain || x.rows > 150 * loss.outputs * length(options.path) + 900 || x.rows > 4000)
    return false;
  // Rounding in XX' must be far below the penalty.
  const double trace = moments[0].weight * column_spread(moments, centers(options)).square().sum();
  for (const Strength& strength : options.path) {
    if (strength.l1 > 0 || !(trace > 1e-200 && kEpsilon * trace < 1e-5 * strength.l2)) return false;
  }
  return true;
}

// With a plain L2 penalty the optimum lies in the span of the rows. If XX' = LL', the n x n table L
// has the same margins and penalties there, so a wide problem is solved on it instead.
Path fit_in_row_span(const Table& x, const Moments& moments, const Loss& loss,
                     const FitOptions& options, bool outliers) {
  const Design design = Design::standardized(x, moments, centers(options), Array::Ones(x.cols));
  const Cholesky cholesky(design.gram<double>(true), 1e-14);
  const Table small = Table::owning(cholesky.factor(), /*transposed=*/true);
  const auto widen = [&](const Matrix& models) {
    const Matrix by_row = cholesky.solve_factor(models.leftCols(x.rows).transpose());
    Matrix wide = allocate(models.rows(), x.cols + 1, "the coefficient path");
    wide.leftCols(x.cols) = design.transposed_times(view(by_row)).transpose();
    wide.rightCols(1) = models.rightCols(1) - wide.leftCols(x.cols) * design.map().shift.matrix();
    return wide;
  };
  FitOptions inner = options;
  if (options.monitor) {
    inner.monitor = [&](const NewtonSummary& summary, const std::function<Matrix()>& model) {
      return options.monitor(summary, [&] { return widen(model()); });
    };
  }
  Moments own = column_moments(small, loss.weights, Missing::kRefuse);
  if (outliers) describe_bulk(small, own);
  Path path = fit_directly(small, own, loss, inner, outliers);
  path.models = widen(path.models);
  return path;
}

}  // namespace

Path fit_path(const Table& x, Moments moments, const Loss& loss, const FitOptions& options) {
  const bool logistic = loss.family == Family::kLogistic;
  if (!suits_row_span(x, moments, loss, options)) {
    const bool outliers = logistic && describe_bulk(x, moments);
    return fit_directly(x, moments, loss, options, outliers);
  }
  Moments bulk = moments;
  return fit_in_row_span(x, moments, loss, options, logistic && describe_bulk(x, bulk));
}

Path fit_remote_path(Index rows, const Moments& moments, const Vector& class_weights,
                     const FitOptions& options,
                     const std::function<Evaluation(const Array&, const Matrix&)>& evaluate) {
  const Coordinates coordinates(moments, options);
  Loss loss;
  loss.outputs = class_weights.size() > 2 ? class_weights.size() : 1;
  RemoteObjective objective(rows, length(moments), loss.outputs,
                            [&](const Matrix& w) { return evaluate(coordinates.scale(), w); });
  return solve_path(objective, coordinates, loss.null_intercepts(class_weights), options);
}

Evaluation evaluate_rows(const Table& x, const Moments& moments, const Loss& loss,
                         const FitOptions& options, const Array& scale, const Matrix& weights) {
  LocalObjective objective(Design::standardized(x, moments, centers(options), scale), loss,
                           options.fit_intercept);
  objective.move_to(weights);
  Indices all(weights.size());
  std::iota(all.begin(), all.end(), 0);
  return {objective.totals(), objective.gradient(), objective.hessian(all, {})};
}

}  // namespace pyprep
