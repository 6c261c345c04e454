// The one solver: proximal Newton with a line search.
#pragma once

#include <functional>

#include "glm/stepper.h"

namespace pyprep {

struct NewtonOptions {
  // The fit ends when the relative gain that is left is at most 25 tol^2, going by the Newton
  // decrement, which no unit or offset of a column changes.
  double tol = 1e-4;
  Index max_iter = 100;
  // For squared loss: the fit also needs a duality gap of at most this. Negative for no such test.
  double gap_limit = -1;

  double tolerance() const { return 25 * tol * tol; }
};

enum class Stop {
  kConverged,
  kIterationLimit,
  kStalled,    // No step lowers the objective, though the model predicts one.
  kSeparable,  // There is no penalty and no optimum.
  kRequested,  // By the monitor.
};

struct NewtonSummary {
  Stop stop = Stop::kConverged;
  Index iterations = 0;
  double objective = 0;
  double excess = 0;  // An estimate of the relative distance above the optimum.
  double gap = 0;     // The duality gap, if it was asked for.
};

// Called after each iteration. Returning true ends the fit.
using Monitor = std::function<bool(const NewtonSummary&, const Matrix& weights)>;

// Continues the last step along a path, from `previous` to `weights`, by `share` of it, if that
// lowers the objective under the next penalty. On a fine grid it saves most of the Newton steps.
void extrapolate(Objective& objective, Stepper& stepper, const Penalty& penalty,
                 const Matrix& previous, double share, Matrix& weights);

// The objective must stand at `weights`, and still does afterwards.
NewtonSummary minimize(Objective& objective, Stepper& stepper, const Penalty& penalty,
                       Matrix& weights, const NewtonOptions& options, const Monitor& monitor);

}  // namespace pyprep
