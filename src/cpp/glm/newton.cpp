#include "glm/newton.h"

#include <stdexcept>

#include "base/parallel.h"
#include "glm/line_search.h"

namespace pyprep {
namespace {

// Relative gains below this cannot be told from rounding in the objective.
constexpr double kRounding = 1e-14;

// The duality gap of penalised least squares, at the dual point share * residuals.
double gap_at(double share, double loss, const Matrix& gradient, const Matrix& weights,
              const Penalty& penalty) {
  double gap = (1 - share) * (1 - share) * loss;
  for (Index j = 0; j < weights.rows(); ++j) {
    const double l1 = penalty.l1[j], l2 = penalty.l2[j], w = weights(j, 0);
    if (l1 == 0 && l2 == 0) continue;  // Like the intercept, taken to be optimal.
    const double over = std::max(penalty.pull(j, share * gradient(j, 0)) - l1, 0.0);
    gap += std::abs(w) * (l1 + l2 * std::abs(w) / 2) + share * gradient(j, 0) * w;
    if (l2 > 0) gap += over * over / (2 * l2);
  }
  return std::max(gap, 0.0);
}

double duality_gap(double loss, const Matrix& gradient, const Matrix& weights,
                   const Penalty& penalty) {
  double feasible = 1, inside = 1;  // Shares that the L1 part allows, with and without L2's help.
  for (Index j = 0; j < weights.rows(); ++j) {
    const double pull = penalty.pull(j, gradient(j, 0)), l1 = penalty.l1[j];
    if (l1 == 0 || pull <= l1) continue;
    inside = std::min(inside, l1 / pull);
    if (penalty.l2[j] == 0) feasible = std::min(feasible, l1 / pull);
  }
  const double gap = gap_at(feasible, loss, gradient, weights, penalty);
  return inside == feasible ? gap : std::min(gap, gap_at(inside, loss, gradient, weights, penalty));
}

void take(const Step& step, double length, Matrix& weights) {
  if (step.coordinates.empty()) {
    flat(weights) += length * step.values.array();
  } else {
    flat(weights)(step.coordinates) += length * step.values.array();
  }
}

}  // namespace

NewtonSummary minimize(Objective& objective, Stepper& stepper, const Penalty& penalty,
                       Matrix& weights, const NewtonOptions& options, const Monitor& monitor) {
  const double decisive = 25 * options.tol * options.tol;
  const bool may_separate = objective.family == Family::kLogistic && penalty.vanishes();
  const bool needs_gap = options.gap_limit >= 0;
  NewtonSummary summary;
  const auto stop = [&](Stop why) {
    summary.stop = why;
    return summary;
  };
  summary.objective = objective.totals().loss + penalty.value(weights);
  if (!std::isfinite(summary.objective)) {
    throw std::invalid_argument("The objective overflows: y or the weights are too large.");
  }
  // A loss that can reach zero has no size of its own to be relative to.
  const double least_scale = objective.family == Family::kSquared ? 1e-14 * summary.objective : 0;
  bool settled = false, exhausted = false, receded = false;
  double previous_gain = kInfinity;
  stepper.restart();

  for (;;) {
    check_interrupt();
    const double scale = summary.objective + least_scale;
    Matrix gradient;
    if (needs_gap) {
      gradient = objective.gradient();
      summary.gap = duality_gap(objective.totals().loss, gradient, weights, penalty);
      const bool proved = summary.gap <= decisive * scale &&
                          (penalty.l1 + penalty.l2 > 0).count() >= objective.features;
      settled = exhausted || (summary.gap <= options.gap_limit && (settled || proved));
    }
    if (settled || scale == 0) return stop(receded ? Stop::kSeparable : Stop::kConverged);
    if (may_separate && objective.totals().errors == 0 && summary.iterations > 0) {
      return stop(Stop::kSeparable);
    }

    const Step step = stepper.propose(
        {weights, penalty, scale, decisive * scale, needs_gap ? &gradient : nullptr});
    summary.excess = step.gain / scale;
    const bool small = step.conclusive && summary.excess <= decisive;
    if (summary.iterations >= options.max_iter) {
      return stop(small && summary.gap <= std::max(options.gap_limit, 0.0) ? Stop::kConverged
                                                                           : Stop::kIterationLimit);
    }
    const LineSearch line = search_line(objective, step, weights, penalty, scale, small);
    if (may_separate && summary.excess <= 1e-4)
      receded = line.unfinished ? objective.recedes() : receded;
    objective.advance(line.length);
    take(step, line.length, weights);
    stepper.record(step, line.length);
    ++summary.iterations;
    summary.objective = objective.totals().loss + penalty.value(weights);
    if (monitor && monitor(summary, weights)) return stop(Stop::kRequested);

    if (line.length == 0 && summary.excess > std::max(decisive, 1e3 * kRounding)) {
      return stop(Stop::kStalled);
    }
    exhausted =
        line.length == 0 ||
        (step.conclusive && summary.excess <= kRounding && step.gain >= previous_gain / 2) ||
        (step.conclusive && step.gain <= 0);
    settled = exhausted || (small && (!line.unfinished || receded));
    if (step.conclusive) previous_gain = step.gain;
  }
}

}  // namespace pyprep
