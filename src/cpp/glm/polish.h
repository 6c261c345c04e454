// Carries a step on along columns that cancel to 1e-7 of their size or less. A formed Hessian has
// lost those directions, but products through the table have not.
#pragma once

#include "glm/coordinate_descent.h"
#include "glm/objective.h"

namespace pyprep {

// Improves the descent's non-zero weights, with their signs fixed. It started from `weights`, on
// the given coordinates of the objective, where `hessian` was formed in float64.
void polish(Objective& objective, const Indices& coordinates, const Matrix& hessian,
            const Vector& gradient, const Vector& weights, const CoordinatePenalty& penalty,
            Descent& descent);

}  // namespace pyprep
