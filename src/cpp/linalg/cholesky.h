// Linear systems with a positive semi-definite matrix.
#pragma once

#include "base/types.h"

namespace pyprep {

// The factor R of a + damping * diag(a) = R'R. The matrix is scaled to a unit diagonal first, so
// the units of its variables do not matter. Variables with a zero diagonal solve to zero.
class Cholesky {
 public:
  Cholesky() = default;

  // Raises the damping until the factorisation succeeds.
  explicit Cholesky(const Matrix& a, double damping = 0);

  // The least share of a variable's variance that the ones before it leave unexplained; zero if
  // the damping had to be raised.
  double least_pivot() const { return least_pivot_; }

  double damping() const { return damping_; }

  // Minus infinity if the matrix is not positive definite.
  double log_determinant() const;

  Matrix factor() const;
  Vector solve(const Vector& b) const;
  Matrix solve(const Matrix& b) const;
  Matrix solve_factor(Matrix b) const;  // inverse(R) b

 private:
  bool factorize();

  Matrix upper_;
  Array scale_;
  double least_pivot_ = 0, damping_ = 0;
};

// The rank is judged on the scaled matrix, so a column in small units is kept.
Matrix pseudo_inverse(const Matrix& a);

inline double cholesky_cost(Index size) { return volume(size, size) * (0.015 * volume(size) + 4); }

}  // namespace pyprep
