// The Hessian applied through packed columns, as in newGLMNET (Yuan, Ho and Lin, 2012).
#pragma once

#include <memory>

#include "glm/loss.h"
#include "glm/quadratic.h"
#include "linalg/design.h"

namespace pyprep {

// `packed` is CSC with a map, or dense with contiguous float64 columns and no map. Coordinate c is
// its column columns[c], or the intercept if that is negative, for output outputs[c]. `intercept`
// is the value in the intercept's column. The model refers to `packed` and `state`.
// Sparse rows that together hold no more than `neglect` of the curvature may be left out.
std::unique_ptr<Quadratic> make_column_model(const Design& packed, const Loss& loss,
                                             const Matrix& state, Indices columns, Indices outputs,
                                             double intercept, double neglect);

}  // namespace pyprep
