// The LAPACK routines that the host may lend, all for symmetric tridiagonal eigenproblems.
#pragma once

#include <functional>

#include "base/types.h"

namespace pyprep {

struct Lapack {
  void* dstedc = nullptr;
  void* dstemr = nullptr;
  void* dlaed4 = nullptr;
  bool int64 = false;  // The width of their integers.
};

Lapack& lapack();

// A symmetric tridiagonal matrix is its diagonal and its off-diagonal, padded to the same length.
// Its eigenvectors are written to rows, in ascending order of eigenvalue. All return success.

// Overwrites `diagonal` with all the eigenvalues. Call it under on_one_blas_thread.
bool divide_and_conquer(Eigen::Ref<Vector> diagonal, Vector off_diagonal, Strided<double> rows);

// As many of the largest eigenpairs as `rows` has rows.
bool largest_tridiagonal_pairs(Vector diagonal, Vector off_diagonal, Vector& values, Matrix& rows);

// Eigenvalue i of diag(poles) + rho z z', and its distances from the poles, which number over two.
bool secular_root(const Vector& poles, const Vector& z, double rho, Index i, double& root,
                  double* distances);

// Threaded OpenBLAS changes its results with the thread count, and hangs after a fork.
void on_one_blas_thread(const std::function<void()>& work);

}  // namespace pyprep
