#include "linalg/cholesky.h"

#include <Eigen/Cholesky>
#include <stdexcept>

#include "base/host.h"
#include "base/parallel.h"
#include "base/product.h"
#include "linalg/basis.h"
#include "linalg/eigh.h"

namespace pyprep {
namespace {

constexpr Index kBlock = 96;

// b <- inverse(u) b, or inverse(u') b, with the columns of b shared among threads.
void solve_triangular(const Eigen::Ref<const Matrix>& u, bool transposed, Eigen::Ref<Matrix> b) {
  for_ranges(Partition(b.cols(), 0.05 * volume(u.size()), 0, 48), [&](Range cols) {
    Eigen::Ref<Matrix> some = b.middleCols(cols.begin, cols.size());
    if (transposed) {
      u.transpose().triangularView<Eigen::Lower>().solveInPlace(some);
    } else {
      u.triangularView<Eigen::Upper>().solveInPlace(some);
    }
  });
}

Array inverse_roots(const Array& diagonal) { return (diagonal > 0).select(1 / diagonal.sqrt(), 0); }

}  // namespace

Cholesky::Cholesky(const Matrix& a, double damping)
    : upper_(allocate(a.rows(), a.cols(), "a Cholesky factor")),
      scale_(inverse_roots(a.diagonal())) {
  for (double used = damping; used < 1e3; used = std::max(100 * used, 1e-14)) {
    upper_ = scale_.matrix().asDiagonal() * a * scale_.matrix().asDiagonal();
    upper_.diagonal().setConstant(1 + used);
    if (!factorize()) continue;
    damping_ = used;
    if (used == damping) least_pivot_ = a.size() ? upper_.diagonal().cwiseAbs2().minCoeff() : 1;
    return;
  }
  throw std::invalid_argument("The input holds values too large to compute with.");
}

// Right-looking and blocked, so that nearly all the work is one parallel product.
bool Cholesky::factorize() {
  const Index size = upper_.rows();
  for (Index j = 0; j < size; j += kBlock) {
    const Index width = std::min(kBlock, size - j), rest = size - j - width;
    Eigen::Ref<Matrix> corner = upper_.block(j, j, width, width);
    const Eigen::LLT<Eigen::Ref<Matrix>, Eigen::Upper> in_place(corner);
    if (in_place.info() != Eigen::Success || !corner.diagonal().allFinite()) return false;
    if (rest == 0) break;
    auto panel = upper_.block(j, j + width, width, rest);
    solve_triangular(corner, true, panel);
    const Matrix negated = -panel;
    multiply_add(target(upper_.bottomRightCorner(rest, rest)), view(negated).transposed(),
                 view(panel), Fill::kUpper);
  }
  return true;
}

double Cholesky::log_determinant() const {
  if (least_pivot_ == 0 || (scale_ == 0).any()) return -kInfinity;
  return 2 * (upper_.diagonal().array().log() - scale_.log()).sum();
}

Matrix Cholesky::factor() const {
  const Vector unscale = (scale_ > 0).select(1 / scale_, 0);
  const Index size = upper_.rows();
  Matrix factor = allocate(size, size, "a Cholesky factor");
  for (Index i = 0; i < size; ++i) {
    factor.row(i).head(i).setZero();
    factor.row(i).tail(size - i) =
        upper_.row(i).tail(size - i).cwiseProduct(unscale.tail(size - i).transpose());
  }
  return factor;
}

Vector Cholesky::solve(const Vector& b) const {
  Vector x = b.array() * scale_;
  upper_.transpose().triangularView<Eigen::Lower>().solveInPlace(x);
  upper_.triangularView<Eigen::Upper>().solveInPlace(x);
  return x.array() * scale_;
}

Matrix Cholesky::solve(const Matrix& b) const {
  Matrix x = scale_.matrix().asDiagonal() * b;
  solve_triangular(upper_, true, x);
  return solve_factor(std::move(x));
}

Matrix Cholesky::solve_factor(Matrix x) const {
  solve_triangular(upper_, false, x);
  return scale_.matrix().asDiagonal() * x;
}

Matrix pseudo_inverse(const Matrix& a) {
  const Index size = a.rows();
  require_memory(a.rows(), a.cols(), 3, "an inverse");
  if (const Cholesky cholesky(a); cholesky.least_pivot() > 1e-10) {
    Matrix inverse = cholesky.solve(Matrix(Matrix::Identity(size, size)));
    mirror_upper(inverse);
    return inverse;
  }

  // With d the scale and c = d a d, d pinv(c) d is a generalised inverse of a. Projecting the null
  // space out on both sides makes it the Moore-Penrose one.
  Vector scale = inverse_roots(a.diagonal());
  Eigenpairs pairs = eigh(scale.asDiagonal() * a * scale.asDiagonal(), size);
  scale = (scale.array() > 0).select(scale, 1);
  const double cutoff = volume(4 + size) * kEpsilon * pairs.values[0];
  const Index rank = (pairs.values.array() > cutoff).count();
  pairs.vectors = scale.asDiagonal() * pairs.vectors;
  Matrix null = pairs.vectors.rightCols(size - rank), range = pairs.vectors.leftCols(rank);
  orthonormalize(null, View{});
  project_out(range, view(null));
  return gram(view(transposed(range, pairs.values.head(rank).array().sqrt().inverse())));
}

}  // namespace pyprep
