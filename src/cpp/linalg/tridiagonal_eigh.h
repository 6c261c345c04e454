// Eigenpairs of a symmetric tridiagonal matrix, by divide and conquer on the pool.
#pragma once

#include "base/types.h"

namespace pyprep {

// Overwrites `diagonal` with the eigenvalues, in no order, and returns their vectors as rows.
// Others than the `wanted` largest may be left out, as minus infinity. Throws if the iteration
// fails.
Matrix tridiagonal_eigh(Vector& diagonal, const Vector& off_diagonal, Index wanted);

}  // namespace pyprep
