// The leading eigenpairs of a positive semi-definite matrix that is held in memory.
#pragma once

#include "linalg/krylov.h"

namespace pyprep {

class DenseOperator {
 public:
  // `rough` says that the matrix has only the accuracy of float32. Products with it then have no
  // more, if its first k eigenvalues lie close together. The matrix must outlive the operator.
  DenseOperator(const Matrix& a, Index k, bool rough);

  Matrix times(View v);

  // The k largest, by Lanczos or directly, whichever is faster. See KrylovOptions::tolerance.
  Eigenpairs leading_pairs(double tolerance);

 private:
  const Matrix& a_;
  Index k_;
  OperatorTraits traits_;
  LinearMap packed_;  // Made when first needed.
};

// Nanoseconds on one core for k leading eigenpairs, if the spectrum decays and if it is flat.
double leading_pairs_cost(Index size, Index k);
double flat_leading_pairs_cost(Index size, Index k, bool rough);

}  // namespace pyprep
