// Decides when a Newton iteration has ended, and why.
#pragma once

#include <optional>
#include <utility>

#include "glm/line_search.h"
#include "glm/newton.h"

namespace pyprep {

class Judge {
 public:
  Judge(const Objective& objective, const Penalty& penalty, const NewtonOptions& options,
        double first_value)
      : objective_(objective),
        penalty_(penalty),
        options_(options),
        first_value_(first_value),
        logistic_(objective.family == Family::kLogistic),
        may_separate_(logistic_ && penalty.free_features > 0),
        outliers_(objective.costs().outliers),
        far_rows_(outliers_ || (logistic_ && !objective.costs().sparse &&
                                !objective.costs().remote && penalty.reach.maxCoeff() > 10)) {}

  double tolerance() const { return options_.tolerance(); }

  // What gains are relative to. Squared loss can reach zero, and then has no size of its own.
  double scale(double value) const { return value + (logistic_ ? 0 : kRounding * first_value_); }

  // When gains shrink thirtyfold, a step that gains four times the tolerance leaves less than it.
  double decisive_gain(double scale) const {
    const double least = (objective_.costs().tiny() ? 1e-5 : 1) * tolerance() * scale;
    return previous_gain_ == kInfinity ? least : std::clamp(previous_gain_ / 30, least, 4 * least);
  }

  // Longer steps would magnify the noise that hides a direction of recession.
  double longest_step(double excess) const {
    return !may_separate_ ? (outliers_ ? 1e9 : 64) : excess > 1e-4 ? 4 : 1;
  }

  // The verdict on a step that has just been taken.
  std::optional<Stop> after(const Step& step, const LineSearch& line, double before, double now) {
    const double size = scale(before);
    const bool small = step.conclusive && step.gain <= decisive_gain(size);
    const bool shrinking =
        step.gain < std::exchange(last_gain_, step.gain) / 2 && step.gain > 1e-20 * size;
    // Gains shrink at a steady rate only where the quadratic model holds.
    if (step.conclusive) previous_gain_ = std::abs(line.length - 1) < 0.5 ? step.gain : kInfinity;
    if (may_separate_ && objective_.totals().errors == 0 &&
        (penalty_.held_features == 0 || now < 1e-10 * first_value_)) {
      return Stop::kSeparable;
    }
    // The Newton decrement measures the distance to the optimum only while no margin moves far.
    // A well-classified outlier can hold all the curvature of a column and almost none of the loss.
    if ((may_separate_ || far_rows_) && line.length > 0 && (small || step.gain < 1e-9 * size)) {
      const Objective::Movement moves = objective_.movement();
      if (may_separate_ && separates(moves, line.length)) return Stop::kSeparable;
      if (std::max(moves.inward, moves.outward) > kFar) return std::nullopt;
    }
    const bool idle =
        !shrinking && before - now <= std::clamp(0.1 * step.gain, kRounding * size, 1e-7 * size);
    idle_steps_ = idle || line.length == 0 ? idle_steps_ + 1 : 0;
    exhausted_ = idle_steps_ >= 4 || (step.conclusive && step.gain <= 0) ||
                 (idle_steps_ > 0 && step.conclusive && step.gain <= kRounding * size);
    // A line that still falls after the step hides little, if all of it gained next to nothing.
    const bool trivial = !outliers_ && std::max(step.gain, line.gain) < 0.01 * tolerance() * size;
    if (small && (!line.unfinished || trivial || exhausted_)) return Stop::kConverged;
    if (!exhausted_) return std::nullopt;
    return step.gain <= std::max(tolerance(), 1e-9) * size ? Stop::kConverged : Stop::kStalled;
  }

  // A duality gap can prove the optimum before any step, and must be met unless rounding forbids.
  std::optional<Stop> with_gap(std::optional<Stop> verdict, double gap, double scale) const {
    if (exhausted_) return verdict;
    const bool proved = penalty_.free_features == 0 && gap <= tolerance() * scale;
    if (gap <= options_.gap_limit && (verdict || proved)) return Stop::kConverged;
    return std::nullopt;
  }

 private:
  // Relative changes below this cannot be told from rounding in the objective.
  static constexpr double kRounding = 1e-14;
  static constexpr double kFar = 0.3;  // A move of a margin that changes its curvature much.

  // A direction that takes rows into their class, and none out of it, shows that there is no
  // optimum. It takes a run of steps if some rows do go out a little.
  bool separates(Objective::Movement moves, double length) {
    const double before = std::exchange(last_inward_, moves.inward);
    const bool recedes = moves.inward > 0.03 && moves.outward < 0.01 * moves.inward;
    recession_ = recedes ? recession_ + length : 0;
    // An outlier looks the same until exp(-margin) outweighs its square, and then the steps shrink
    // at once. Under separation only rounding shortens them, and slowly.
    const bool fades = moves.inward <= kFar && moves.inward > 0.6 * before;
    const bool sure = recedes && moves.outward < 1e-6 * moves.inward && (fades || !outliers_);
    return sure || recession_ > (outliers_ ? 50 : 8);
  }

  const Objective& objective_;
  const Penalty& penalty_;
  const NewtonOptions& options_;
  const double first_value_;
  const bool logistic_, may_separate_, outliers_;
  const bool far_rows_;               // Some values lie many deviations out.
  double previous_gain_ = kInfinity;  // Of the last conclusive step.
  double last_gain_ = kInfinity;
  double recession_ = 0;  // The length of the latest run of receding steps.
  double last_inward_ = kInfinity;
  int idle_steps_ = 0;
  bool exhausted_ = false;  // Rounding prevents any more progress.
};

}  // namespace pyprep
