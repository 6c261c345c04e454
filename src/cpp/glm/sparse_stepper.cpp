// Proximal Newton steps on a working set. The set is renewed from the whole gradient, which is also
// what proves the optimum; between renewals only its own columns are read.
#include "glm/coordinate_descent.h"
#include "glm/hessian_cache.h"
#include "glm/polish.h"
#include "glm/stepper.h"
#include "glm/working_set.h"
#include "linalg/cholesky.h"

namespace pyprep {
namespace {

constexpr Index kLargestFormed = 4096;

// The quadratic model of one step, but for its Hessian.
struct Subproblem {
  Vector gradient;
  Vector weights;
  CoordinatePenalty penalty;
  DescentOptions options;

  Descent solve(Quadratic& model, const Indices& groups = {}) const {
    return coordinate_descent(model, gradient, weights, penalty, groups, options);
  }
};

class SparseStepper final : public Stepper {
 public:
  explicit SparseStepper(Objective& objective)
      : objective_(objective), outputs_(objective.outputs), set_(objective), hessian_(objective) {}

  Step propose(const StepRequest& request) override {
    const Indices& coordinates = set_.coordinates();
    const bool renews = renew_ || request.gradient;
    bool changed = false;
    Vector gradient;
    if (renews) {
      const Matrix whole = request.gradient ? *request.gradient : objective_.gradient();
      changed = set_.renew(request.weights, whole, request.penalty, crawls_);
      focused_ = objective_.focus(coordinates);
      gradient = flat(whole)(coordinates);
      largest_gain_ = 0;
    } else {
      gradient = objective_.gradient(coordinates);
    }
    curvature_ = objective_.total_curvature().sum();
    const bool complete = renews && set_.complete();
    const Subproblem problem = pose(request, gradient, complete);
    const Descent descent = descend(problem);

    Step step{coordinates, descent.weights - problem.weights, 0, descent.gain};
    step.slope = gradient.dot(step.values);
    step.conclusive = concludes(request, descent, complete);
    objective_.set_direction(coordinates, step.values);

    // Near the optimum each step should gain far less than the one before.
    const bool near = last_gain_ > 0 && last_gain_ < 1e-4 * request.objective;
    if (near && !changed && !hessian_.empty() && step.gain > last_gain_ / 4) hessian_.distrust();
    // Fitting an incomplete set closely is wasted work.
    largest_gain_ = std::max(largest_gain_, step.gain);
    const double spent = (set_.complete() ? 0.01 : 0.4) * largest_gain_;
    renew_ = !focused_ || objective_.family == Family::kSquared ||
             step.gain <= std::max(spent, 300 * request.decisive_gain);
    last_gain_ = step.gain;
    return step;
  }

  void record(const Step& step, double length) override {
    last_length_ = length;
    // This near the optimum, a short step shows that the rows left out hold some direction.
    if (length < 0.5 && step.gain < 1e-3 * objective_.totals().loss) neglect_ = 0;
    hessian_.record_drift(drift_of(step, length, curvature_, objective_.family));
  }

  bool become_thorough() override {
    if (thorough_ || !affords_exact()) return thorough_;
    hessian_.require_exact();
    return thorough_ = true;
  }

  void restart() override {
    renew_ = true;
    last_gain_ = 0;
    quiet_steps_ = 0;
  }

 private:
  bool affords_exact() const {
    const Index size = length(set_.coordinates());
    return objective_.costs().affords_exact(size, hessian_cost(objective_.rows, size, {}));
  }

  // Whether the step's gain can be taken for all that there is left.
  bool concludes(const StepRequest& request, const Descent& descent, bool complete) {
    const bool quiet = complete && descent.gain <= 0.1 * request.decisive_gain;
    quiet_steps_ = quiet ? quiet_steps_ + 1 : 0;
    if (!complete || !descent.accurate) return false;
    // After several such steps, the whole gradient has shown what they wake.
    const double gradient_change = std::sqrt(2 * std::max(descent.gain, 0.0) * curvature_);
    return quiet_steps_ >= 4 || !set_.may_wake_others(gradient_change, request.penalty);
  }

  Subproblem pose(const StepRequest& request, const Vector& gradient, bool complete) const {
    const Indices& set = set_.coordinates();
    Subproblem problem{gradient, flat(request.weights)(set), {request.penalty, set, outputs_}, {}};
    // Damping is an L2 penalty about the current weights: one about zero, and a slope.
    // It spreads weight over collinear columns, so there it waits for a step to fail outright.
    const bool damps = request.damping.active() && (!crawls_ || last_length_ <= 0.1);
    for (Index c = 0; damps && c < length(set); ++c) {
      const double w = problem.weights[c];
      const double extra =
          request.damping.of(set[c] / outputs_, problem.penalty.violation(c, w, gradient[c]));
      problem.penalty.l2[c] += extra;
      problem.gradient[c] -= extra * w;
    }
    const double closeness = last_gain_ > 0 ? std::sqrt(last_gain_ / request.objective) : 1;
    DescentOptions& options = problem.options;
    options.accuracy = std::clamp(closeness, 0.01, 0.1);
    options.thorough = thorough_ || crawls_;
    if ((request.penalty.l2 == 0).all()) options.rank = objective_.rank();
    options.noise = 1e-18 * request.objective;
    options.most_gain = request.objective;
    options.negligible = request.allowed_excess / 2;
    options.decisive_gain = complete ? request.decisive_gain : 0;
    options.intercepts =
        set.end() - std::lower_bound(set.begin(), set.end(), objective_.features * outputs_);
    return problem;
  }

  // Forming the Hessian costs more than a sweep over the columns, but its sweeps are cheaper and
  // can be finished by a direct solve.
  bool worth_forming(double sweeps) const {
    const Costs costs = objective_.costs();
    const Index size = length(set_.coordinates()), rows = objective_.rows;
    if (costs.remote || ((thorough_ || crawls_) && affords_exact())) return true;
    if (size > kLargestFormed || size > std::max<Index>(2 * rows * outputs_, 1024)) return false;
    // Sweeping the columns would mean copying much of a large X.
    if (!costs.sparse && !focused_ && volume(rows, size / outputs_) > 8e6) return true;
    // The Hessian is built on all threads, and sweeps run on one.
    const double building = hessian_.cost(set_.coordinates()) / 2, sweep = 0.2 * volume(size, size);
    const double solving = std::min(sweeps * sweep, 30 * sweep + 4 * cholesky_cost(size));
    const double turning = costs.sparse ? 6 : 0;  // Sweeps that it takes to get rows from columns.
    return building == 0 || building + solving < (sweeps - turning) * costs.column * volume(size);
  }

  Descent descend(const Subproblem& problem) {
    const DescentOptions& options = problem.options;
    if (!worth_forming(sweeps_)) {
      const bool formable = worth_forming(60);
      Descent descent = descend_on_columns(problem, formable);
      // Only a direct solve is sure to see nearly collinear columns, so it gets the last word.
      const bool doubtful =
          descent.gain <= options.decisive_gain && descent.hidden > 2 * options.negligible;
      const bool bloated = (descent.weights.array() != 0).count() > options.rank;
      const bool failed = bloated || (!descent.accurate && descent.gain <= options.most_gain);
      if (!(doubtful && formable) && !(failed && worth_forming(4 * sweeps_))) return descent;
    }
    Descent descent = descend_on_hessian(problem);
    crawls_ |= descent.crawled;
    const bool doubtful = descent.gain <= options.decisive_gain &&
                          descent.hidden > options.negligible &&
                          hessian_.built_with().hides(descent.least_pivot);
    if (!doubtful && !(descent.restrained && hessian_.built_with().float32)) return descent;
    hessian_.require_float64();
    return descend_on_hessian(problem);
  }

  Descent descend_on_columns(Subproblem problem, bool formable) {
    const Indices& set = set_.coordinates();
    hessian_.clear();
    Indices classes;
    for (Index c = 0; outputs_ > 1 && c < length(set); ++c) classes.push_back(set[c] % outputs_);
    problem.options.max_sweeps = static_cast<Index>(std::min(4 * sweeps_, 2000.0));
    problem.options.patience = formable ? 20 : 0;
    if (objective_.family == Family::kSquared) {
      problem.options.accuracy /= 4;  // The model is exact.
    }
    Descent descent = problem.solve(*objective_.column_model(set, neglect_), classes);
    sweeps_ = std::max(sweeps_, volume(descent.sweeps));
    return descent;
  }

  Descent descend_on_hessian(Subproblem problem) {
    const Matrix& hessian = hessian_.get(set_.coordinates());
    FormedQuadratic model(hessian);
    const Fidelity fidelity = hessian_.built_with();
    // An exact Hessian deserves an exact solve.
    if (fidelity.rows == kInfinity) {
      problem.options.accuracy *= problem.weights.size() <= 64 ? 1e-4 : 0.1;
    }
    problem.options.rounding = fidelity.rounding();
    Descent descent = problem.solve(model);
    if (descent.restrained && !fidelity.float32 && !objective_.costs().remote) {
      polish(objective_, set_.coordinates(), hessian, problem.gradient, problem.weights,
             problem.penalty, descent);
    }
    return descent;
  }

  Objective& objective_;
  const Index outputs_;
  WorkingSet set_;
  HessianCache hessian_;
  bool renew_ = true;     // Whether the next step starts from the whole gradient.
  bool focused_ = false;  // Whether the set's own gradient is much cheaper than that.
  bool thorough_ = false;
  bool crawls_ = false;      // Whether sweeps have been seen to crawl along collinear columns.
  double largest_gain_ = 0;  // Since the set was renewed.
  double last_gain_ = 0, last_length_ = 1;
  int quiet_steps_ = 0;  // In a row, on a complete set and with next to no gain.
  double curvature_ = 0;
  double neglect_ = 0.02;  // The share of the curvature that a model on columns may leave out.
  double sweeps_ = 12;     // The most that a model on columns has needed.
};

}  // namespace

std::unique_ptr<Stepper> make_sparse_stepper(Objective& objective) {
  return std::make_unique<SparseStepper>(objective);
}

}  // namespace pyprep
