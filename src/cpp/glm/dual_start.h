// A starting point for wide, sparse softmax problems with an L2 penalty, by dual coordinate ascent.
//
// Gradient methods are slowed by the few directions that all rows share, and sweep over all the
// weights many times in each pass. Visiting one row at a time does neither, and converges in a few
// passes unless single rows far outweigh the penalty. Newton steps then finish, as from any start.
#pragma once

#include "glm/fit.h"

namespace pyprep {

// Returns the model as weights in the user's units, or nothing if the problem does not suit.
Matrix dual_start(const Table& x, const Moments& moments, const Loss& loss,
                  const Vector& null_intercepts, const FitOptions& options);

}  // namespace pyprep
