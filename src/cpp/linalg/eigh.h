// Eigenpairs of a symmetric matrix, by direct methods.
#pragma once

#include "base/types.h"

namespace pyprep {

struct Eigenpairs {
  Vector values;   // Descending.
  Matrix vectors;  // One column each.
};

// The k largest eigenpairs of a finite symmetric matrix.
Eigenpairs eigh(Matrix a, Index k);

// Nanoseconds that it takes.
double eigh_cost(Index size, Index k);

// Flips each row so that its entry of largest magnitude is positive. Among entries that tie to
// rounding, the first decides, so that the order of the data cannot.
void fix_signs(Matrix& rows);

// LAPACK's tridiagonal solvers, with 32-bit or 64-bit integers. Without them Eigen does all sizes.
struct Lapack {
  void* dstedc = nullptr;
  void* dstemr = nullptr;
  bool int64 = false;
};

Lapack& lapack();

}  // namespace pyprep
