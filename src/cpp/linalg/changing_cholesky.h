// A Cholesky factor whose variables come and go, each in quadratic time.
#pragma once

#include "base/types.h"

namespace pyprep {

// R'R = a + damping * diag(a), where a is given apart from its positive diagonal.
class ChangingCholesky {
 public:
  // Raises the damping as Cholesky does. There is room for `capacity` variables.
  ChangingCholesky(Matrix a, const Array& diagonal, double damping, Index capacity);

  double damping() const { return damping_; }
  // As in Cholesky, and the least that it has ever been.
  double least_pivot() const { return least_pivot_; }

  Vector solve_transposed(Vector b) const;  // inverse(R') b
  Vector solve_factor(Vector b) const;      // inverse(R) b

  // Adds a last variable, given its products with the others and with itself. Refuses if the
  // matrix proves less positive than the damping allows for.
  bool append(const Vector& products, double square);

  // Also updates `solved`, a result of solve_transposed, to that of b without this entry.
  void remove(Index position, Vector& solved);

 private:
  Matrix upper_;
  Index size_;
  double damping_, least_pivot_;
};

}  // namespace pyprep
