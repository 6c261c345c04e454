// Householder reduction of a symmetric matrix to tridiagonal form, a = Q T Q'.
#pragma once

#include "base/types.h"

namespace pyprep {

class Tridiagonal {
 public:
  // Reads the upper triangle, whose entries must be far from overflow when squared.
  explicit Tridiagonal(Matrix a);

  const Vector& diagonal() const { return diagonal_; }
  const Vector& off_diagonal() const { return off_diagonal_; }  // With a zero at the end.

  // Turns eigenvectors of T, one per row, into those of the matrix.
  void transform_back(Matrix& rows) const;

 private:
  struct Block {
    Matrix v, s;
  };

  void reduce_panel(Range panel);
  Block block_of(Range reflectors) const;

  Matrix a_;  // Row j holds reflector j to the right of the diagonal.
  Vector diagonal_, off_diagonal_, taus_;
};

}  // namespace pyprep
