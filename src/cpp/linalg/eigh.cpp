#include "linalg/eigh.h"

#include <Eigen/Eigenvalues>
#include <numeric>
#include <stdexcept>

#include "base/host.h"
#include "base/parallel.h"
#include "base/product.h"
#include "linalg/basis.h"
#include "linalg/tridiagonal.h"
#include "linalg/tridiagonal_eigh.h"
#include "stats/moments.h"

namespace pyprep {
namespace {

// Eigen's QR iteration wins on small matrices, divide and conquer on large ones.
constexpr Index kLargestForEigen = 48;

// The positions of the k largest values, in descending order.
Indices largest_first(const Vector& values, Index k) {
  Indices order(values.size());
  std::iota(order.rbegin(), order.rend(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](Index a, Index b) { return values[a] > values[b]; });
  order.resize(k);
  return order;
}

// How many of the first values it takes to exceed a sum, or all of them.
Index count_to_exceed(const Vector& values, double sum) {
  Index count = 1;
  for (double held = values[0]; count < values.size() && held <= sum; ++count)
    held += values[count];
  return count;
}

Eigenpairs large_eigh(const Matrix& a, Index k, double enough) {
  const Index size = a.rows();
  const double unit = inverse_unit(flat(a).abs().maxCoeff());
  Matrix scaled = allocate(size, size, "an eigendecomposition");
  for_ranges(size, volume(size),
             [&](Range some) { rows_of(scaled, some) = unit * rows_of(a, some); });
  const Tridiagonal t(std::move(scaled));
  Vector values = t.diagonal();
  Matrix rows = tridiagonal_eigh(values, t.off_diagonal(), k);
  Indices order = largest_first(values, k);
  order.resize(k = count_to_exceed(values(order) / unit, enough));
  Matrix chosen = allocate(k, size, "eigenvectors");
  for_ranges(k, volume(size), [&](Range some) {
    for (Index i = some.begin; i < some.end; ++i) chosen.row(i) = rows.row(order[i]);
  });
  rows.resize(0, 0);
  t.transform_back(chosen);
  return {values(order) / unit, transposed(chosen)};
}

}  // namespace

void Eigenpairs::append(const Eigenpairs& more, Index count, Index total) {
  const Index size = values.size();
  if (vectors.cols() < total) vectors = with_columns(basis(), total);
  values.conservativeResize(size + count);
  values.tail(count) = more.values.head(count);
  for_ranges(vectors.rows(), volume(count), [&](Range rows) {
    rows_of(vectors, rows).middleCols(size, count) = rows_of(more.vectors, rows).leftCols(count);
  });
}

Eigenpairs eigh(const Matrix& a, Index k, double enough) {
  const Index size = a.rows();
  if (k == 0) return {Vector(), Matrix(size, 0)};
  require_memory(size, size, few_pairs(size, k) ? 2 : 3, "an eigendecomposition");
  check_interrupt();
  if (size > kLargestForEigen) return large_eigh(a, k, enough);
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(
      Eigen::Map<const Eigen::MatrixXd>(a.data(), size, size));
  require_convergence(solver.info() == Eigen::Success);
  k = count_to_exceed(solver.eigenvalues().tail(k).reverse(), enough);
  return {solver.eigenvalues().tail(k).reverse(),
          solver.eigenvectors().rightCols(k).rowwise().reverse()};
}

void require_convergence(bool converged) {
  if (!converged) throw std::runtime_error("The eigendecomposition did not converge.");
}

double eigh_cost(Index size, Index k) {
  const double n = volume(size);
  return few_pairs(size, k) ? n * (n * (0.02 * n + 10) + 500 * volume(k)) : n * n * (0.06 * n + 50);
}

void fix_signs(Matrix& rows) {
  for_ranges(Partition(rows.rows(), volume(rows.cols())), [&](Range some) {
    for (Index i = some.begin; i < some.end; ++i) {
      const double tie = (1 - 1e-8) * rows.row(i).cwiseAbs().maxCoeff();
      const double* row = &rows(i, 0);
      const double* first =
          std::find_if(row, row + rows.cols() - 1, [&](double x) { return std::abs(x) >= tie; });
      if (*first < 0) rows.row(i) *= -1;
    }
  });
}

}  // namespace pyprep
