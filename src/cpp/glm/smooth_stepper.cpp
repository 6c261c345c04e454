// Newton steps by preconditioned conjugate gradients. Products with the Hessian are exact, so the
// preconditioner affects only the time taken.
#include <optional>
#include <utility>

#include "base/host.h"
#include "base/parallel.h"
#include "glm/preconditioner.h"
#include "glm/quasi_newton.h"

namespace pyprep {
namespace {

constexpr Index kMostIterations = 20000;
constexpr Index kMostQuasiSteps = 2000;
constexpr const char* kPurpose = "the solver's vectors";

// The Gauss-Radau bound on the gain that conjugate gradients have yet to make (Meurant and Tichy,
// 2013). A diagonal preconditioner can hide a nearly collinear pair of columns from the residual.
class GainBound {
 public:
  GainBound(double least_eigenvalue, double rho)
      : least_(least_eigenvalue), twice_left_(least_ > 0 ? rho / least_ : 0) {}

  double left() const { return twice_left_ / 2; }

  void update(double gain, double next_rho) {
    if (least_ == 0 || !(next_rho > 0)) return;
    const double rest = std::max(twice_left_ - 2 * gain, 1e-3 * kEpsilon * twice_left_);
    twice_left_ = next_rho * rest / (least_ * rest + next_rho);
  }

 private:
  double least_, twice_left_;
};

class SmoothStepper final : public Stepper {
 public:
  explicit SmoothStepper(Objective& objective)
      : objective_(objective),
        costs_(objective.costs()),
        rows_(objective.features + 1, volume(objective.outputs), 0, 8),
        preconditioner_(objective) {}

  bool approach(const Penalty& penalty, Matrix& weights, double tolerance) override {
    // Without a penalty, Newton steps must watch for separation.
    const bool suits = objective_.family == Family::kLogistic && penalty.free_features == 0;
    if (!suits || costs_.tiny() || approached_ || preconditioner_.wants_factors()) return false;
    preconditioner_.update(penalty.l2, penalty.variances, objective_.total_curvature(), false);
    if (!quasi_newton_) {
      quasi_newton_.emplace(objective_, preconditioner_, penalty, weights, tolerance);
    }
    QuasiNewton& method = *quasi_newton_;
    // Runs grow, so that a hard problem does not use up its iterations here.
    const Index first = method.steps(), last = first + std::max<Index>(4, first / 3);
    while (!approached_ && method.steps() < last) {
      check_interrupt();
      const double left = method.step() ? method.steps_left() : 0;
      preconditioner_.record_approach(method.steps(), left);
      approached_ =
          left <= 0 || method.steps() >= kMostQuasiSteps || preconditioner_.wants_factors();
    }
    return method.steps() > first;
  }

  Step propose(const StepRequest& request) override {
    if (quasi_newton_ && !costs_.outliers) most_left_ = quasi_newton_->most_left();
    if (std::exchange(most_left_, kInfinity) <= request.allowed_excess) {
      quasi_newton_.reset();
      Step none{{}, Vector::Zero(request.weights.size()), 0, 0, /*conclusive=*/true};
      objective_.set_direction({}, none.values);
      return none;
    }
    Matrix residual = quasi_newton_ ? quasi_newton_->release_gradient() : Matrix();
    quasi_newton_.reset();
    const bool penalized = residual.size() > 0;
    if (!penalized) residual = request.gradient ? *request.gradient : objective_.gradient();
    Array l2 = request.penalty.l2;
    for_ranges(rows_, [&](Range r) {
      if (!penalized) add_scaled_rows(residual, l2, request.weights, r);
      rows_of(residual, r) *= -1;
      for (Index j = r.begin; request.damping.active() && j < r.end; ++j) {
        l2[j] += request.damping.of(j, residual.row(j).lpNorm<Eigen::Infinity>());
      }
    });
    curvature_ = objective_.total_curvature();
    preconditioner_.update(l2, request.penalty.variances, curvature_, request.damping.active());
    Step step = solve(request, l2, std::move(residual));
    // Factors that have proved so far off cannot tell the end. One for all classes can.
    const bool doubted = step.gain <= request.decisive_gain && longest_share_ > 4;
    if (doubted && preconditioner_.become_exact()) {
      longest_share_ = 0;
      step.conclusive = false;
    }
    return step;
  }

  void record(const Step& step, double length) override {
    preconditioner_.record_drift(drift_of(step, length, curvature_.sum(), objective_.family));
    if (length != 1) most_left_ = kInfinity;
    // Some row that held most of the curvature in a direction has let go of it.
    if (length > 4) preconditioner_.discard();
  }

  bool become_thorough() override { return preconditioner_.become_exact(); }

  void new_penalty() override { preconditioner_.record_drift(0.3); }

  void restart() override {
    quasi_newton_.reset();
    approached_ = false;
    most_left_ = kInfinity;
  }

 private:
  Step solve(const StepRequest& request, const Array& l2, Matrix residual) {
    const Index outputs = residual.cols();
    const bool factored = preconditioner_.factored();
    Matrix search = allocate(residual.rows(), outputs, kPurpose);
    Matrix preconditioned = allocate(residual.rows(), outputs, kPurpose);
    Step step;
    step.values.setZero(residual.size());
    double rho = preconditioner_.apply(residual, search);
    const double first_rho = rho;
    GainBound bound(factored ? 0 : preconditioner_.least_eigenvalue(), rho);
    for (Index passes = 1;; ++passes) {
      Matrix image = objective_.hessian_times(search);
      const double curvature = sum_ranges(rows_, [&](Range r) {
        add_scaled_rows(image, l2, search, r);
        auto own = flat(rows_of(image, r));
        const auto direction = flat(rows_of(search, r));
        if (factored) own += flat(rows_of(preconditioner_.rounding(), r)) * direction;
        return (own * direction).sum();
      });
      const double share = curvature > 0 && rho > 0 ? rho / curvature : 0;
      objective_.add_to_direction(share, passes == 1);
      for_ranges(rows_, [&](Range r) {
        step.values.segment(r.begin * outputs, r.size() * outputs).array() +=
            share * flat(rows_of(search, r));
        rows_of(residual, r) -= share * rows_of(image, r);
      });
      step.gain += share * rho / 2;
      step.slope = -2 * step.gain;
      const double next_rho = preconditioner_.apply(residual, preconditioned);
      bound.update(share * rho / 2, next_rho);
      // A factor for each class overstates the curvature where several classes can move together.
      // The longest step so far tells by about how much.
      if (factored && !preconditioner_.coupled()) longest_share_ = std::max(longest_share_, share);
      // A sample that misses some rows inflates the first residual, but not the gain.
      const double reduction =
          next_rho / (factored ? std::min(first_rho, 2 * step.gain) : first_rho);
      const double left = factored ? longest_share_ * next_rho : bound.left();
      // Squared loss is its own model, so the bound holds after the step, if rounding lets it.
      if (objective_.family == Family::kSquared && !factored && !request.damping.active() &&
          preconditioner_.least_eigenvalue() > 1e-6) {
        most_left_ = std::max(left, 1e-14 * request.objective);
      }
      step.conclusive =
          most_left_ < request.allowed_excess * (1 - step.gain / request.objective) || share == 0 ||
          accurate(request, step.gain, left, reduction, passes) ||
          (step.gain <= request.decisive_gain &&
           most_gain_left(request.penalty, residual, curvature_) <= request.allowed_excess);
      if (step.conclusive || passes == kMostIterations || preconditioner_.should_abandon(passes)) {
        const double goal = std::max(request.decisive_gain, 1e-20 * request.objective);
        preconditioner_.record_solve(passes, std::log10(std::max(step.gain / goal, 1.0)));
        return step;
      }
      for_ranges(rows_, [&](Range r) {
        rows_of(search, r) = rows_of(preconditioned, r) + next_rho / rho * rows_of(search, r);
      });
      rho = next_rho;
    }
  }

  // `reduction` is that of the squared residual. Far from the optimum a rough step does as well as
  // an exact one; a step that may end the fit must not understate its gain.
  bool accurate(const StepRequest& request, double gain, double left, double reduction,
                Index passes) const {
    if (reduction <= 1e-26) return true;
    const bool decisive = gain <= request.decisive_gain;
    if (decisive && left > std::max(request.allowed_excess, gain / 4)) return false;
    if (decisive && (costs_.exact() || preconditioner_.blurs())) return reduction <= 1e-12;
    if (costs_.remote || costs_.tiny()) return reduction <= 1e-4;
    if (decisive) {
      // A stale factor can understate what is left a hundredfold. One that needs many passes is so.
      if (preconditioner_.factored() && objective_.outputs == 1) {
        const double safe = passes > 4 ? 0 : request.allowed_excess / (300 * gain);
        return reduction <= std::clamp(safe, 1e-3, 0.05);
      }
      return reduction <= 0.05 || (!preconditioner_.factored() && gain < request.allowed_excess);
    }
    const double superlinear = std::sqrt(gain / request.objective);
    const double enough_to_finish = 0.1 * request.decisive_gain / gain;
    // Squared loss is its own model, and starting again would only forget the directions so far.
    if (objective_.family == Family::kSquared) return reduction <= std::min(enough_to_finish, 0.1);
    return reduction <= std::clamp(std::max(superlinear, enough_to_finish), 1e-3, 0.1);
  }

  Objective& objective_;
  const Costs costs_;
  const Partition rows_;  // Of the weights.
  Preconditioner preconditioner_;
  std::optional<QuasiNewton> quasi_newton_;
  bool approached_ = false;       // Whether it has done what it can.
  double most_left_ = kInfinity;  // A bound on the gain after the last step.
  double longest_share_ = 0;      // Of any step with a factor for each class.
  Vector curvature_;              // By output.
};

}  // namespace

std::unique_ptr<Stepper> make_smooth_stepper(Objective& objective) {
  return std::make_unique<SmoothStepper>(objective);
}

}  // namespace pyprep
