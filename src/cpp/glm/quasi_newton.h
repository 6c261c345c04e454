// Limited-memory BFGS (Liu and Nocedal, 1989), for a smooth penalty.
//
// Each Newton step starts its conjugate gradients afresh, on a model that is poor far from the
// optimum. Without a factored Hessian, these steps get close in about half the passes. Newton steps
// finish, unless the penalty alone proves that nothing is left.
#pragma once

#include "base/parallel.h"
#include "glm/preconditioner.h"
#include "glm/stepper.h"

namespace pyprep {

class QuasiNewton {
 public:
  // Refers to all its arguments, and moves the objective and the weights together. The aim
  // is to leave only `tolerance` of the objective to gain.
  QuasiNewton(Objective& objective, const Preconditioner& preconditioner, const Penalty& penalty,
              Matrix& weights, double tolerance);

  // Takes a step and returns true, unless none is worth taking.
  bool step();

  // Hands over the objective's gradient; or nothing, if it is only known approximately.
  Matrix release_gradient() { return interpolated_ ? Matrix() : std::move(gradient_); }

  Index steps() const { return length(gains_); }

  // How many more steps are needed, at the recent rate. Those for a proof count if they are few.
  double steps_left();

  // A bound on what is left to gain.
  double most_left() const { return most_left_; }

 private:
  void find_direction();
  void remember(double length);

  Objective& objective_;
  const Preconditioner& preconditioner_;
  const Penalty& penalty_;
  Matrix& weights_;
  const Partition rows_;  // Of the weights.
  const bool dense_;
  const double tolerance_;
  double value_;
  const double unit_;  // Brings gradients within the range of float32.
  Matrix gradient_, scratch_, preconditioned_;
  bool interpolated_ = false;
  bool proving_ = false;  // Whether only the proof is lacking.
  double most_left_ = kInfinity;
  Step step_;
  std::vector<double> gains_;

  // The latest steps and the changes of gradient that they caused, a row each, in a ring.
  MatrixOf<float> moves_, changes_;
  Matrix overlaps_;     // Of move i and change j, if i is no newer.
  Vector slopes_;       // Of each move and the gradient.
  double stretch_ = 1;  // Multiplies the preconditioner.
};

}  // namespace pyprep
