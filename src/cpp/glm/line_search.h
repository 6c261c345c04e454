// The search along a Newton step. It works on stored margins, and does not read X.
#pragma once

#include "glm/stepper.h"

namespace pyprep {

struct LineSearch {
  double length = 0;  // The share of the step to take; zero if none lowers the objective.
  double gain = 0;    // By how much that does.
  // Whether the objective was still falling steeply at the end of the full step. The quadratic
  // model then overstates the curvature, and its gain says little about the optimum.
  bool unfinished = false;
};

// `start_loss` is the loss before any probe. `scale` is the size of the objective, which sets that
// of its rounding error. A `rough` step need not be refined.
LineSearch search_line(Objective& objective, const Step& step, const Matrix& weights,
                       const Penalty& penalty, double start_loss, double scale, double longest,
                       bool rough);

}  // namespace pyprep
