#include "linalg/changing_cholesky.h"

#include "base/host.h"
#include "base/simd.h"
#include "linalg/cholesky.h"

namespace pyprep {

ChangingCholesky::ChangingCholesky(Matrix a, const Array& diagonal, double damping, Index capacity)
    : upper_(allocate(capacity, capacity, "a Cholesky factor")),

      size_(a.rows()) {
  a.diagonal() = diagonal;
  const Cholesky first(a, damping);
  damping_ = first.damping();
  upper_.topLeftCorner(size_, size_) = first.factor();
  least_pivot_ = first.least_pivot();
}

Vector ChangingCholesky::solve_transposed(Vector b) const {
  upper_.topLeftCorner(size_, size_).transpose().triangularView<Eigen::Lower>().solveInPlace(b);
  return b;
}

Vector ChangingCholesky::solve_factor(Vector b) const {
  upper_.topLeftCorner(size_, size_).triangularView<Eigen::Upper>().solveInPlace(b);
  return b;
}

bool ChangingCholesky::append(const Vector& products, double square) {
  const Vector column = solve_transposed(products);
  const double pivot = (1 + damping_) * square - column.squaredNorm();
  if (!(pivot > damping_ * square / 2)) return false;
  upper_.col(size_).head(size_) = column;
  upper_(size_, size_) = std::sqrt(pivot);
  least_pivot_ = std::min(least_pivot_, pivot / square);
  ++size_;
  return true;
}

// Without that column, each later row has one entry below the diagonal, which a rotation clears.
void ChangingCholesky::remove(Index position, Vector& solved) {
  for (Index i = 0; i <= position; ++i) {
    double* row = &upper_(i, 0);
    std::copy(row + position + 1, row + size_, row + position);
  }
  --size_;
  for (Index i = position; i < size_; ++i) {
    double* PYPREP_RESTRICT above = &upper_(i, 0);
    double* PYPREP_RESTRICT below = &upper_(i + 1, 0);  // Not yet moved to the left.
    const double both = std::hypot(above[i], below[i + 1]);
    const double c = above[i] / both, s = below[i + 1] / both;
    for (Index j = i; j < size_; ++j) {
      const double a = above[j], b = below[j + 1];
      above[j] = c * a + s * b;
      below[j] = c * b - s * a;
    }
    const double a = solved[i], b = solved[i + 1];
    solved[i] = c * a + s * b;
    solved[i + 1] = c * b - s * a;
  }
  solved.conservativeResize(size_);
}

}  // namespace pyprep
