// Eigenpairs of a symmetric matrix, by direct methods.
#pragma once

#include "base/types.h"

namespace pyprep {

struct Eigenpairs {
  Vector values;   // Descending.
  Matrix vectors;  // One column each.

  Index count_above(double floor) const { return (values.array() > floor).count(); }

  // Adds the first `count` pairs of `more` at the end, and makes room for `total` pairs. Until
  // there are so many, the vectors beyond the basis are undefined.
  void append(const Eigenpairs& more, Index count, Index total);
  View basis() const { return view(vectors).col_range({0, values.size()}); }
};

// The k largest eigenpairs of a finite symmetric matrix.
// It returns fewer if the sum of their eigenvalues already exceeds `enough`.
Eigenpairs eigh(const Matrix& a, Index k, double enough = kInfinity);

// Whether k pairs cost much less than all of them.
inline bool few_pairs(Index size, Index k) { return 10 * k <= size; }

// Throws std::runtime_error unless an eigensolver has converged.
void require_convergence(bool converged);

// Nanoseconds that it takes.
double eigh_cost(Index size, Index k);

// Flips each row so that its entry of largest magnitude is positive. Among entries that tie to
// rounding, the first decides, so that the order of the data cannot.
void fix_signs(Matrix& rows);

}  // namespace pyprep
