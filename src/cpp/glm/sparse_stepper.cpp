// Proximal Newton steps on a working set: the non-zero weights, and the zeros that most want to
// move. The set is renewed from the whole gradient, which is also what proves the optimum.
#include <numeric>
#include <utility>

#include "glm/coordinate_descent.h"
#include "glm/hessian.h"
#include "glm/stepper.h"
#include "linalg/cholesky.h"

namespace pyprep {
namespace {

constexpr Index kLargestFormed = 4096;
// A zero whose gradient is within this share of its penalty may join the set.
constexpr double kSlack = 0.15;

class SparseStepper final : public Stepper {
 public:
  explicit SparseStepper(Objective& objective)
      : objective_(objective), outputs_(objective.outputs) {}

  Step propose(const StepRequest& request) override {
    Vector gradient;
    if (renew_ || request.gradient) {
      const Matrix whole = request.gradient ? *request.gradient : objective_.gradient();
      complete_ = choose(request, whole);
      focused_ = objective_.focus(set_);
      gradient = flat(whole)(set_);
      first_gain_ = 0;
    } else {
      gradient = objective_.gradient(set_);
    }
    const bool complete = complete_ && (renew_ || request.gradient);
    curvature_ = objective_.total_curvature().sum();
    const Vector weights = flat(request.weights)(set_);
    DescentOptions options;
    options.decisive_gain = complete ? request.decisive_gain : 0;
    const double closeness = last_gain_ > 0 ? std::sqrt(last_gain_ / request.objective) : 1;
    options.intercepts =
        set_.end() - std::lower_bound(set_.begin(), set_.end(), objective_.features * outputs_);
    options.negligible = request.allowed_excess / 2;
    options.accuracy = std::clamp(closeness, 0.01, 0.1);
    const Descent descent = descend(gradient, weights, request, options);

    Step step{set_, descent.weights - weights, 0, descent.gain,
              complete && descent.accurate && !may_wake_others(descent.gain)};
    step.loss_slope = gradient.dot(step.values);
    objective_.set_direction(set_, step.values);
    first_gain_ = std::max(first_gain_, step.gain);
    renew_ = !focused_ ||
             step.gain <=
                 std::max((complete_ ? 0.01 : 0.4) * first_gain_, 300 * request.decisive_gain) ||
             objective_.family == Family::kSquared;
    // Near the optimum each step should gain far less than the one before.
    slow_ = hessian_.size() > 0 && same_set_ && last_gain_ < 1e-4 * request.objective &&
            last_gain_ > 0 && step.gain > 0.25 * last_gain_;
    last_gain_ = step.gain;
    same_set_ = true;
    return step;
  }

  void record(const Step& step, double length) override {
    drift_ += drift_of(step, length, curvature_, objective_.family);
    if (std::exchange(slow_, false)) fresh_ ? improve() : hessian_set_.clear();
  }

  void restart() override {
    renew_ = true;
    last_gain_ = least_l1_ = 0;
  }

 private:
  // Renews the set. Returns whether it holds every coordinate that is not optimal.
  bool choose(const StepRequest& request, const Matrix& gradient) {
    const Penalty& penalty = request.penalty;
    std::vector<std::pair<double, Index>> candidates;
    Indices chosen;
    Index violators = 0;

    for (Index j = 0, c = 0; j < gradient.rows(); ++j) {
      const double l1 = penalty.l1[j];
      const bool free = l1 == 0 && !penalty.bounded(j);
      for (Index k = 0; k < outputs_; ++k, ++c) {
        // Nearly all of a wide problem's coordinates end here.
        if (std::abs(gradient.data()[c]) < (1 - kSlack) * l1 && request.weights.data()[c] == 0)
          continue;
        const double pull = penalty.pull(j, gradient.data()[c]);
        if (request.weights.data()[c] != 0 || (free && (pull != 0 || j == objective_.features))) {
          chosen.push_back(c);
        } else if (pull > (1 - kSlack) * l1) {  // Those that are nearly moving often follow.
          candidates.emplace_back(l1 - pull, c);
          violators += pull > l1;
        }
      }
    }
    if (least_l1_ == 0) least_l1_ = (penalty.l1 > 0).select(penalty.l1, kInfinity).minCoeff();
    const Index support = length(chosen);
    if (3 * support > 2 * gradient.size()) {  // The few that are left out would save nothing.
      same_set_ &= length(set_) == gradient.size();
      set_.resize(gradient.size());
      std::iota(set_.begin(), set_.end(), 0);
      return true;
    }
    const bool covered =
        std::includes(set_.begin(), set_.end(), chosen.begin(), chosen.end()) &&
        std::all_of(candidates.begin(), candidates.end(), [&](const auto& entry) {
          return entry.first >= 0 || std::binary_search(set_.begin(), set_.end(), entry.second);
        });
    if (covered && !set_.empty() && length(set_) <= 2 * support + 32) return true;

    const Index room = std::max(first_size(), support);
    const Index taken = std::min({length(candidates), room, violators + 8 + support / 4});
    std::nth_element(candidates.begin(), candidates.begin() + taken, candidates.end());
    for (Index i = 0; i < taken; ++i) chosen.push_back(candidates[i].second);
    if (chosen.empty()) chosen.push_back(gradient.size() - 1);
    std::sort(chosen.begin(), chosen.end());
    set_ = std::move(chosen);
    same_set_ = false;
    return taken >= violators;
  }

  // Whether a step with this gain can change a gradient outside the set by more than the slack.
  bool may_wake_others(double gain) const {
    const bool others = length(set_) < (objective_.features + 1) * outputs_;
    return others && std::sqrt(2 * std::max(gain, 0.0) * curvature_) > 3 * kSlack * least_l1_;
  }

  // About as many coordinates as can be solved for in the time of a pass.
  Index first_size() const {
    const Costs costs = objective_.costs();
    const Index all = (objective_.features + 1) * outputs_;
    if (costs.remote || all <= 64) return all;
    const auto affordable = static_cast<Index>(std::sqrt(20 * volume(all)));
    return std::max<Index>(16, std::min(affordable, objective_.rows * outputs_ / 4));
  }

  Fidelity fidelity() const {
    const Costs costs = objective_.costs();
    const Index size = length(set_);
    if (costs.exact || hessian_cost(objective_.rows, size, {}) < 200e3) return {};
    const double row_cost = hessian_cost(1, size, {kInfinity, float32_});
    const double rows = richness_ * std::max(24 * volume(size), 0.7 * costs.pass / row_cost);
    return {1.5 * rows > volume(objective_.rows) ? kInfinity : rows, float32_};
  }

  void improve() {
    if (built_with_.rows == kInfinity) {
      if (!built_with_.float32) return;
      float32_ = false;
    }
    richness_ *= 4;
    hessian_set_.clear();
  }

  // Makes hessian_ the Hessian on the set, from the last one if that is still close enough.
  void form_hessian() {
    const Fidelity wanted = fidelity();
    const bool cheap = hessian_cost(objective_.rows, length(set_), wanted) < 100e3;
    if (reusable() && (drift_ == 0 || (drift_ < 0.15 && !cheap)) && !objective_.costs().exact) {
      Indices positions;
      for (const Index c : set_) {
        positions.push_back(std::lower_bound(hessian_set_.begin(), hessian_set_.end(), c) -
                            hessian_set_.begin());
      }
      if (positions.size() < hessian_set_.size()) hessian_ = Matrix(hessian_(positions, positions));
    } else {
      hessian_.resize(0, 0);
      hessian_ = objective_.hessian(set_, wanted);
      built_with_ = wanted;
      drift_ = 0;
    }
    fresh_ = drift_ == 0;
    hessian_set_ = set_;
  }

  bool reusable() const {
    return std::includes(hessian_set_.begin(), hessian_set_.end(), set_.begin(), set_.end());
  }

  // Forming the Hessian costs more than a sweep over the columns, but its sweeps are cheaper and
  // can be finished by a direct solve.
  bool worth_forming(double sweeps) const {
    const Costs costs = objective_.costs();
    const Index size = length(set_);
    if (costs.remote) return true;
    const bool narrow = size <= 2 * objective_.rows * outputs_ || size <= 1024;
    if (size > kLargestFormed || !narrow) return false;
    // Sweeping the columns would mean copying much of a large X.
    if (!costs.sparse && !focused_ && volume(objective_.rows, size / outputs_) > 8e6) return true;
    if (reusable() && drift_ < 0.15) return true;
    const double formed = hessian_cost(objective_.rows, size, fidelity()) / 2 +
                          std::min(sweeps * 0.2 * volume(size, size),
                                   6 * volume(size, size) + 4 * cholesky_cost(size));
    return formed < sweeps * costs.column * volume(size);
  }

  Descent descend(const Vector& loss_gradient, const Vector& weights, const StepRequest& request,
                  DescentOptions options) {
    CoordinatePenalty penalty(request.penalty, set_, outputs_);
    Vector gradient = loss_gradient;
    // Damping is an L2 penalty about the current weights: one about zero, and a slope.
    for (Index c = 0; request.damping.active() && c < length(set_); ++c) {
      const double slope = gradient[c] + penalty.l2[c] * weights[c];
      const double violation = weights[c] == 0
                                   ? std::max(std::abs(slope) - penalty.l1[c], 0.0)
                                   : std::abs(slope + std::copysign(penalty.l1[c], weights[c]));
      const double extra = request.damping.of(set_[c] / outputs_, violation);
      penalty.l2[c] += extra;
      gradient[c] -= extra * weights[c];
    }
    if (!worth_forming(sweeps_)) {
      hessian_.resize(0, 0);
      hessian_set_.clear();
      Indices groups;
      for (Index c = 0; outputs_ > 1 && c < length(set_); ++c) groups.push_back(set_[c] % outputs_);
      options.max_sweeps = static_cast<Index>(std::min(4 * sweeps_, 2000.0));
      if (objective_.family == Family::kSquared) options.accuracy /= 4;
      const bool formable = worth_forming(60);
      options.patience = formable ? 20 : 0;
      const auto model = objective_.column_model(set_);
      const Descent descent =
          coordinate_descent(*model, gradient, weights, penalty, groups, options);
      sweeps_ = std::max(sweeps_, volume(descent.sweeps));
      // Only a direct solve is sure to see nearly collinear columns, so it gets the last word.
      if (descent.gain > options.decisive_gain || !formable ||
          descent.hidden <= 2 * options.negligible)
        return descent;
    }
    options.patience = 0;
    form_hessian();
    // An exact Hessian deserves an exact solve.
    if (built_with_.rows == kInfinity) options.accuracy *= length(set_) <= 64 ? 1e-4 : 0.1;
    options.rounding = damping_for(built_with_);
    FormedQuadratic model(hessian_);
    const Descent descent = coordinate_descent(model, gradient, weights, penalty, {}, options);
    if (!built_with_.float32 || descent.hidden <= options.negligible ||
        descent.least_pivot >= kLeastFloat32Pivot || descent.gain > options.decisive_gain) {
      return descent;
    }
    float32_ = false;
    hessian_set_.clear();
    return descend(loss_gradient, weights, request, options);
  }

  Objective& objective_;
  const Index outputs_;
  Indices set_;  // Ascending.
  bool renew_ = true, complete_ = false, focused_ = false, same_set_ = false;
  double first_gain_ = 0;  // The largest since the set was renewed.
  double last_gain_ = 0;
  double curvature_ = 0, least_l1_ = 0;
  double sweeps_ = 12;  // The most that a model has needed.

  Matrix hessian_;
  Indices hessian_set_;
  Fidelity built_with_;
  double drift_ = 0;     // Since it was built.
  double richness_ = 1;  // Multiplies the rows sampled.
  bool float32_ = true, fresh_ = false, slow_ = false;
};

}  // namespace

std::unique_ptr<Stepper> make_sparse_stepper(Objective& objective) {
  return std::make_unique<SparseStepper>(objective);
}

}  // namespace pyprep
