// The eigenproblem of a diagonal matrix plus one of rank one.
#pragma once

#include "base/types.h"

namespace pyprep {

// Overwrites `poles` with the eigenvalues of diag(poles) + rho z z', and returns the vectors of
// the last `count` as rows. The poles ascend, rho is positive, and neither a gap nor an entry of z
// is negligible.
Matrix solve_rank_one(Vector& poles, const Vector& z, double rho, Index count);

}  // namespace pyprep
