// The part of a Newton iteration that minimises the local quadratic model.
#pragma once

#include "glm/damping.h"
#include "glm/objective.h"
#include "glm/penalty.h"

namespace pyprep {

struct Step {
  Indices coordinates;  // Empty means all of them.
  Vector values;
  // Along the step at its start: of the loss if there are coordinates, else of the whole objective.
  double slope = 0;
  double gain = 0;  // The fall in the objective that the model predicts.
  // Whether `gain` can be taken for the distance to the optimum: every coordinate was considered,
  // and the model was solved accurately.
  bool conclusive = false;
};

struct StepRequest {
  const Matrix& weights;
  const Penalty& penalty;
  const Damping& damping;
  double objective;        // Its value now.
  double decisive_gain;    // A conclusive step that gains no more than this ends the fit.
  double allowed_excess;   // What such a step may leave.
  const Matrix* gradient;  // The whole gradient of the loss, if the caller already has it.
};

// A stepper lives as long as a regularisation path, and reuses its Hessians along it.
class Stepper {
 public:
  virtual ~Stepper() = default;

  // May take a run of cheaper steps by itself, until about `tolerance` of the objective is left to
  // gain. Returns whether it moved. Once it has not, it is not asked again for this penalty.
  virtual bool approach(const Penalty&, Matrix& /*weights*/, double /*tolerance*/) { return false; }

  // Computes a step and makes it the objective's direction.
  virtual Step propose(const StepRequest& request) = 0;

  // Reports the share of the step that the line search took.
  virtual void record(const Step& step, double length) = 0;

  // Turns to exact Hessians and exact solves for good, if those are affordable. Returns whether.
  virtual bool become_thorough() = 0;

  // Announces a new minimisation, and before it any new penalty.
  virtual void restart() = 0;
  virtual void new_penalty() {}
};

// Conjugate gradients, for a smooth penalty.
std::unique_ptr<Stepper> make_smooth_stepper(Objective& objective);

// Coordinate descent on a working set, for any penalty.
std::unique_ptr<Stepper> make_sparse_stepper(Objective& objective);

// By about what share a step changes the Hessian: how far it moves the margins that carry
// curvature. A line search that disagrees with the model points to rows which that misses.
inline double drift_of(const Step& step, double length, double total_curvature, Family family) {
  if (family == Family::kSquared || !(total_curvature > 0)) return 0;
  const double surprise = std::min(std::abs(length - 1), 0.5);
  return std::max(surprise, length * std::sqrt(2 * std::max(step.gain, 0.0) / total_curvature));
}

}  // namespace pyprep
