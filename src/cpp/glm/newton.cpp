#include "glm/newton.h"

#include <stdexcept>

#include "base/parallel.h"
#include "glm/class_shift.h"
#include "glm/judge.h"

namespace pyprep {
namespace {

constexpr Index kPatience = 30;  // Iterations, of which most fits take fewer than ten.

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

void extrapolate(Objective& objective, Stepper& stepper, const Penalty& penalty,
                 const Matrix& previous, double share, Matrix& weights) {
  Step step;
  for (Index c = 0; c < weights.size(); ++c) {
    if (weights.data()[c] != 0) step.coordinates.push_back(c);
  }
  if (step.coordinates.empty()) return;
  const CoordinatePenalty own(penalty, step.coordinates, objective.outputs);
  const Vector from = flat(weights)(step.coordinates);
  step.values = share * (from - Vector(flat(previous)(step.coordinates)));
  step.gain = objective.totals().loss;
  for (Index c = 0; c < from.size(); ++c) {
    if (own.stops_at_zero(c) && step.values[c] / from[c] < -1) step.values[c] = -from[c];
    step.gain -= own.change(c, from[c], from[c] + step.values[c]);
  }
  objective.set_direction(step.coordinates, step.values);
  step.gain -= objective.probe(1).loss;
  if (!(step.gain > 0)) return objective.advance(0);
  objective.advance(1);
  take(step, 1, weights);
  stepper.record(step, 1);
}

NewtonSummary minimize(Objective& objective, Stepper& stepper, const Penalty& penalty,
                       Matrix& weights, const NewtonOptions& options, const Monitor& monitor) {
  NewtonSummary summary;
  const auto stop = [&](Stop why) {
    summary.stop = why;
    return summary;
  };
  summary.objective = objective.totals().loss + penalty.value(weights);
  if (!std::isfinite(summary.objective)) {
    throw std::invalid_argument("The objective overflows: y or the weights are too large.");
  }
  Judge judge(objective, penalty, options, summary.objective);
  const bool needs_gap = options.gap_limit >= 0;
  Damping damping(penalty.reach);
  std::optional<Stop> verdict;
  stepper.restart();
  // Counts an iteration, and returns whether the monitor wants to stop.
  const auto report = [&] {
    ++summary.iterations;
    summary.objective = objective.totals().loss + penalty.value(weights);
    return monitor && monitor(summary, weights);
  };
  while (summary.iterations + 1 < options.max_iter &&
         stepper.approach(penalty, weights, judge.tolerance() / 2)) {
    summary.excess = summary.objective / (objective.totals().loss + penalty.value(weights)) - 1;
    if (report()) return stop(Stop::kRequested);
  }

  bool thorough = false, unfinished = false;
  for (;;) {
    check_interrupt();
    const double scale = judge.scale(summary.objective);
    Matrix gradient;
    if (needs_gap) {
      gradient = objective.gradient();
      summary.gap = duality_gap(objective.totals().loss, gradient, weights, penalty);
      verdict = judge.with_gap(verdict, summary.gap, scale);
    }
    if (verdict) return stop(*verdict);
    if (scale == 0) return stop(Stop::kConverged);

    const double decisive = judge.decisive_gain(scale);
    Step step = stepper.propose({weights, penalty, damping, scale, decisive,
                                 2 * std::min(decisive, judge.tolerance() * scale),
                                 needs_gap ? &gradient : nullptr});
    step.conclusive &= !damping.active() || step.gain <= 0;
    summary.excess = step.gain / scale;
    const bool small = step.conclusive && step.gain <= decisive;
    if (summary.iterations >= options.max_iter) {
      const bool done = summary.excess <= judge.tolerance() && step.conclusive && !unfinished &&
                        summary.gap <= std::max(options.gap_limit, 0.0);
      return stop(done ? Stop::kConverged : Stop::kIterationLimit);
    }
    const LineSearch line = search_line(objective, step, weights, penalty, objective.totals().loss,
                                        scale, judge.longest_step(summary.excess), small);
    unfinished = line.unfinished;
    objective.advance(line.length);
    take(step, line.length, weights);
    if (objective.outputs > 1) shift_to_least_penalty(penalty, weights);
    stepper.record(step, line.length);
    // Rough and damped models overlook nearly collinear columns, and then only crawl along them.
    if (!thorough && summary.iterations >= kPatience) thorough = stepper.become_thorough();
    damping.update(thorough ? 0 : summary.excess, line.length);
    const double before = summary.objective;
    if (report()) return stop(Stop::kRequested);
    verdict = judge.after(step, line, before, summary.objective);
  }
}

}  // namespace pyprep
