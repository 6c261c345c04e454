// All eigenpairs of a symmetric tridiagonal matrix, by divide and conquer on the pool.
#pragma once

#include "base/types.h"

namespace pyprep {

// Overwrites `diagonal` with the eigenvalues, in no order, and returns their vectors as rows. The
// entries should be near 1 at most. Needs LAPACK. Throws if the iteration fails.
Matrix tridiagonal_eigh(Vector& diagonal, const Vector& off_diagonal);

}  // namespace pyprep
