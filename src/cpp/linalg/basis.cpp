#include "linalg/basis.h"

#include <stdexcept>

#include "base/host.h"
#include "base/parallel.h"
#include "base/product.h"
#include "base/random.h"
#include "linalg/cholesky.h"

namespace pyprep {

Matrix random_matrix(Index rows, Index cols, Index seed) {
  Matrix m(rows, cols);
  const std::uint64_t start = random_bits(seed);
  for (Index i = 0; i < m.size(); ++i) m.data()[i] = 2 * random_unit(start + i) - 1;
  return m;
}

Array squared_column_norms(const Matrix& m) {
  Array sums = Array::Zero(m.cols());
  for (Index i = 0; i < m.rows(); ++i) sums += m.row(i).array().square().transpose();
  return sums;
}

Matrix with_columns(View m, Index count) {
  Matrix out = allocate(m.rows, count, "an orthonormal basis");
  for_ranges(m.rows, volume(m.cols), [&](Range rows) {
    for (Index i = rows.begin; i < rows.end; ++i) std::copy_n(m.row(i), m.cols, out.row(i).data());
  });
  return out;
}

Matrix project_out(Matrix& w, View basis) {
  if (basis.cols == 0) return Matrix(0, w.cols());
  Matrix coefficients = multiply(basis.transposed(), view(w));
  multiply_add(target(w), basis, view(Matrix(-coefficients)));
  return coefficients;
}

// Shifted Cholesky QR (Fukaya et al., 2020), repeated until a round loses no digits.
void orthonormalize(Matrix& w, View basis, bool projected) {
  if (w.cols() == 0) return;
  for (Index round = 0; round < 24; ++round) {
    Array removed = Array::Zero(w.cols());
    if (round > 0 || !projected) removed = squared_column_norms(project_out(w, basis));
    const Matrix products = gram(view(w));
    const Array kept = products.diagonal();
    // After two rounds an independent column has had time to grow to unit length.
    const double vanished = round < 2 ? 1e-290 : 1e-6;
    if ((kept <= vanished).any()) {
      for (Index j = 0; j < w.cols(); ++j) {
        if (kept[j] > vanished) continue;
        w.col(j) = random_matrix(w.rows(), 1, (basis.cols + j) * 24 + round).normalized();
      }
      continue;
    }
    const Cholesky cholesky(products);
    w = multiply(view(w), view(cholesky.solve_factor(Matrix::Identity(w.cols(), w.cols()))));
    const double amplification = (1 + removed / kept).sqrt().maxCoeff();
    if (cholesky.least_pivot() > 1e-2 * amplification) return;
  }
  throw std::runtime_error("Could not find an orthonormal basis.");
}

Matrix complement(View basis) {
  Matrix normals = basis.eigen();  // Of the reflections that take it to the first coordinates.
  const Index size = basis.rows, k = basis.cols;
  for (Index j = 0; j < k; ++j) {
    normals.col(j).head(j).setZero();
    normals(j, j) += std::copysign(1.0, normals(j, j));
    const Vector normal = normals.col(j).normalized() * std::sqrt(2.0);
    normals.col(j) = normal;
    auto later = normals.rightCols(k - j - 1);
    later -= normal * (normal.transpose() * later).eval();
  }
  // Their product is I - N inverse(U) N', where U is the upper triangle of N'N with ones on its
  // diagonal.
  Matrix shares = -normals.bottomRows(size - k).transpose();
  gram(view(normals)).triangularView<Eigen::UnitUpper>().solveInPlace(shares);
  Matrix out = allocate_zeros(size, size - k, "an orthonormal basis");
  out.bottomRows(size - k).diagonal().setOnes();
  multiply_add(target(out), view(normals), view(shares));
  return out;
}

}  // namespace pyprep
