// Sweeps find which weights are zero and the signs of the others. On correlated columns they then
// crawl, so they are helped along: by an active-set solve when the Hessian has been formed, and by
// extrapolation when it has not.
#include "glm/coordinate_descent.h"

#include <numeric>

#include "base/parallel.h"
#include "base/random.h"
#include "glm/active_set.h"
#include "glm/sweep_history.h"
#include "linalg/cholesky.h"

namespace pyprep {
namespace {

constexpr Index kRound = 5;   // Sweeps on a formed Hessian before a direct solve is weighed again.
constexpr Index kQuick = 4;   // Most models on columns are solved in so many.
constexpr Index kWindow = 8;  // Sweeps between two extrapolations.

class Solver {
 public:
  Solver(Quadratic& model, const Vector& gradient, const Vector& weights,
         const CoordinatePenalty& penalty, const Indices& groups, const DescentOptions& options)
      : model_(model),
        gradient_(gradient),
        penalty_(penalty),
        groups_(groups),
        options_(options),
        diagonal_(model.diagonal() * (1 + options.rounding)),
        gains_(weights.size()),
        result_{weights},
        x_(result_.weights) {}

  Descent run() {
    Indices all(x_.size());
    std::iota(all.begin(), all.end(), 0);
    if (options_.thorough && model_.matrix()) {
      result_.accurate = solve(all);
      if (!decisive()) return std::move(result_);
    }
    double unhelped = 0;  // Nanoseconds of sweeps since the last active-set solve.
    while (result_.sweeps < options_.max_sweeps && !wild()) {
      check_interrupt();
      reorder(all);
      const Vector before = x_;
      bool settled = settles(sweep(all, /*dwells=*/true), all);
      result_.hidden = hidden_gain(before);
      if (decisive() && result_.sweeps < options_.patience) {
        settled &= result_.hidden <= options_.negligible;
      }
      Indices active;
      std::copy_if(all.begin(), all.end(), std::back_inserter(active),
                   [&](Index c) { return is_active(c); });
      // Sweeps also look settled in a narrow valley.
      const bool doubted = decisive() || options_.thorough || length(active) > options_.rank;
      if (model_.matrix() &&
          (settled ? doubted : options_.thorough || 2 * unhelped > cholesky_cost(length(active)))) {
        result_.accurate = solve(all);
        break;
      }
      if ((result_.accurate = settled)) break;
      if (!model_.matrix()) {
        if (sweep_until(kQuick, active)) sweep_and_extrapolate(active);
        continue;
      }
      sweep_until(result_.sweeps + kRound, active);
      unhelped += 0.2 * volume(kRound + 1, length(active), x_.size() + 100);
    }
    return std::move(result_);
  }

 private:
  bool decisive() const { return result_.gain <= options_.decisive_gain; }

  bool wild() const { return !model_.matrix() && result_.gain > options_.most_gain; }

  bool is_active(Index c) const { return x_[c] != 0 || !penalty_.stops_at_zero(c); }

  // The rule of Nash and Sofer (1990): as many sweeps again would add little.
  bool slow(double progress) const {
    const double enough = options_.accuracy * result_.gain,
                 rest = std::max(progress, leap_) * volume(result_.sweeps);
    if (model_.matrix()) return rest <= enough;
    return (decisive() ? 2 : 1) * rest <=
           std::max(enough, result_.sweeps > 8 ? options_.negligible : 0);
  }

  // In a flat valley a slope too small to move one weight can carry two a long way: as far as the
  // L2 penalty lets them, and, if the L1 penalty outweighs it, no further than `reach`.
  double most_gain(Index c, double slope, double reach) const {
    if (slope == 0) return 0;
    const bool held = 2 * slope < penalty_.l1[c] || c >= x_.size() - options_.intercepts;
    return slope * std::min(held ? reach : kInfinity, slope / (2 * penalty_.l2[c]));
  }

  // Sweeps are as slow in a valley as at the minimum. Where no direct solve will tell the two apart
  // and the fit may end, the slopes must: each could at most carry its weight about as far again,
  // and one pair as far as the others are in the penalty's units.
  bool settles(double progress, const Indices& listed) const {
    if (!slow(progress)) return false;
    if (model_.matrix() || !decisive()) return true;
    const double last = std::max(progress, leap_);
    if (last <= 1e-3 * options_.noise) return true;
    const Vector current = slopes(listed);
    const auto paid = (x_.array() != 0).select(penalty_.l1 * x_.array().abs(), 0);
    const double usual = paid.sum() / volume(std::max<Index>((paid > 0).count(), 1));
    const bool moves = last > 1e-7 * options_.negligible;
    double each = 0, one = 0;
    for (Index a = 0; a < current.size(); ++a) {
      const Index c = listed[a];
      if (x_[c] == penalty_.lowest[c] && current[a] > 0) continue;
      const double slope = penalty_.violation(c, x_[c], current[a]), l1 = penalty_.l1[c];
      each += most_gain(c, slope, moves ? std::abs(x_[c]) : 0);
      if (moves && l1 > 0) one = std::max(one, most_gain(c, slope, usual / l1));
    }
    return std::max(each, 2 * one) <= 6 * options_.negligible;
  }

  // The most that one valley may hold, by the slopes that the last sweep met.
  double hidden_gain(const Vector& before) const {
    const double largest = x_.lpNorm<Eigen::Infinity>();
    double most = 0;
    for (Index c = 0; c < x_.size() - options_.intercepts; ++c) {
      const double slope = std::abs(x_[c] - before[c]) * (diagonal_[c] + penalty_.l2[c]);
      most = std::max(most, most_gain(c, slope, largest));
    }
    return most;
  }

  double slope(Index c) const { return gradient_[c] + model_.slope(c); }

  Vector slopes(const Indices& listed) const {
    Vector values(listed.size());
    double cost = 0;
    for (const Index c : listed) cost += model_.cost(c);
    for_ranges(values.size(), cost / volume(2, values.size() + 1), [&](Range some) {
      for (Index a = some.begin; a < some.end; ++a) values[a] = slope(listed[a]);
    });
    return values;
  }

  // A random order converges much faster than a fixed one when columns are correlated.
  void reorder(Indices& order) {
    shuffle(order, draws_);
    if (groups_.empty()) return;
    std::stable_sort(order.begin(), order.end(),
                     [&](Index a, Index b) { return groups_[a] < groups_[b]; });
  }

  double sweep(const Indices& order, bool dwells = false) {
    double progress = visit(order);
    if (dwells && !model_.matrix() && result_.sweeps >= 3) progress += dwell(order, progress);
    ++result_.sweeps;
    result_.gain += progress;
    return progress;
  }

  // Flat valleys take hundreds of sweeps, but span few columns, and often short ones. So those that
  // gained the most for their cost are visited many times more, for at most the price of one sweep.
  double dwell(const Indices& order, double last_progress) {
    constexpr Index kVisits = 100;
    std::vector<std::pair<double, Index>> ranked;
    double budget = 0;
    for (const Index c : order) {
      budget += model_.cost(c) / kVisits;
      if (gains_[c] > 0) ranked.emplace_back(-gains_[c] / model_.cost(c), c);
    }
    const auto end = ranked.begin() + length(ranked) / 4;
    std::nth_element(ranked.begin(), end, ranked.end());
    std::sort(ranked.begin(), end);
    Indices chosen;
    for (auto at = ranked.begin(); at != end && (budget -= model_.cost(at->second)) > 0; ++at) {
      chosen.push_back(at->second);
    }
    double total = 0;
    for (Index round = 0; round < kVisits; ++round) {
      const double progress = visit(chosen);
      total += progress;
      if (progress * kVisits <= 0.1 * last_progress) break;
    }
    return total;
  }

  double visit(const Indices& order) {
    double progress = 0;
    Index visited = 0;
    for (const Index c : order) {
      if (++visited % 256 == 0) check_interrupt();
      gains_[c] = 0;
      const double h = diagonal_[c], g = slope(c), pull = h * x_[c] - g;
      const double shrunk = std::max(std::abs(pull) - penalty_.l1[c], 0.0);
      if (shrunk > 0 && h + penalty_.l2[c] == 0) continue;
      double to = shrunk > 0 ? std::copysign(shrunk, pull) / (h + penalty_.l2[c]) : 0;
      to = std::max(to, penalty_.lowest[c]);
      const double step = to - x_[c];
      if (step == 0) continue;
      gains_[c] = -step * (g + h * step / 2) - penalty_.change(c, x_[c], to);
      progress += gains_[c];
      model_.move(c, step);
      x_[c] = to;
    }
    return progress;
  }

  // Moves the given coordinates, which have the given slopes, to `to` if that lowers the model.
  void try_point(const Indices& active, const Vector& current, const Vector& to) {
    const Vector step = to - x_(active);
    const auto move = [&](double sign) {
      for (Index a = 0; a < step.size(); ++a) {
        if (step[a] != 0) model_.move(active[a], sign * step[a]);
      }
    };
    move(1);
    double change = step.dot(current + slopes(active)) / 2;
    for (Index a = 0; a < step.size(); ++a) {
      change += penalty_.change(active[a], x_[active[a]], to[a]);
    }
    if (!(change < 0)) return move(-1);
    x_(active) = to;
    result_.gain -= change;
  }

  // Brings the count of sweeps up to `total`, and returns whether more are wanted.
  bool sweep_until(Index total, const Indices& active) {
    while (result_.sweeps < total) {
      if (settles(2 * sweep(active), active) || wild()) return false;
    }
    return true;
  }

  // The sweeps of a window must all be alike, which rules out dwelling.
  void sweep_and_extrapolate(const Indices& active) {
    SweepHistory history(active, kWindow);
    Vector current;
    const auto record = [&] {
      current = slopes(active);
      history.record(x_(active), current.array() + (penalty_.l2 * x_.array())(active));
    };
    record();
    for (Index s = 0; s < kWindow; ++s) {
      if (!sweep_until(result_.sweeps + 1, active)) return;
      record();
    }
    const double before = result_.gain;
    try_point(active, current, history.extrapolate(penalty_, diagonal_(active)));
    leap_ = (result_.gain - before) / volume(kWindow);
  }

  // Returns whether that has settled the model.
  bool solve(const Indices& all) {
    Vector current(x_.size());
    current(all) = slopes(all);
    const double accuracy = 0.03 * options_.accuracy, before = result_.gain;
    const ActiveSetResult solved =
        solve_active_set(*model_.matrix(), current, x_, penalty_, options_.rounding, accuracy,
                         options_.decisive_gain - before);
    result_.least_pivot = std::min(result_.least_pivot, solved.least_pivot);
    try_point(all, current(all), solved.weights(all));
    result_.crawled |= result_.gain > 1.2 * before;
    result_.restrained |= solved.restraint > std::max(0.01 * result_.gain, options_.noise);
    return solved.finished || !decisive();
  }

  Quadratic& model_;
  const Vector& gradient_;
  const CoordinatePenalty& penalty_;
  const Indices& groups_;
  const DescentOptions& options_;
  Array diagonal_;
  double leap_ = 0;  // What the last extrapolation gained, for each of its sweeps.
  Array gains_;      // At each coordinate's last visit.
  Descent result_;
  Vector& x_;
  std::uint64_t draws_ = 0;
};

}  // namespace

Descent coordinate_descent(Quadratic& model, const Vector& gradient, const Vector& weights,
                           const CoordinatePenalty& penalty, const Indices& groups,
                           const DescentOptions& options) {
  return Solver(model, gradient, weights, penalty, groups, options).run();
}

}  // namespace pyprep
