// Minimises a quadratic plus an elastic-net penalty by a primal active-set method. Unlike
// coordinate descent, it is not slowed by collinear columns, and keeps no more weights than needed.
#pragma once

#include "glm/penalty.h"

namespace pyprep {

struct ActiveSetResult {
  Vector weights;
  bool finished = false;   // Whether no other weight wants to join.
  double restraint = 0;    // What the damping against rounding has added to the model.
  double least_pivot = 1;  // The least that its factor had along the way.
};

// Starts from `weights`, where the quadratic has the given slopes. `rounding` is the relative error
// of the Hessian. It may end once a round of changes gains no more than `accuracy` of those before,
// if that is over `least_gain`.
ActiveSetResult solve_active_set(const Matrix& hessian, const Vector& slopes, const Vector& weights,
                                 const CoordinatePenalty& penalty, double rounding, double accuracy,
                                 double least_gain);

}  // namespace pyprep
