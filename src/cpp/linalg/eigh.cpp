#include "linalg/eigh.h"

#include <Eigen/Eigenvalues>
#include <cstdint>
#include <stdexcept>

#include "base/host.h"
#include "base/parallel.h"

namespace pyprep {
namespace {

// Eigen's QR iteration wins on small matrices, LAPACK's divide and conquer on large ones.
constexpr Index kLargestForEigen = 96;
// Beyond this, dsyevd's workspace cannot be counted in 32 bits.
constexpr Index kLargestForLapack32 = 32766;

[[noreturn]] void throw_failure() {
  throw std::runtime_error("The eigendecomposition did not converge.");
}

bool few(Index size, Index k) { return 6 * k <= size; }

// The last k of ascending eigenpairs, whose vectors are the rows of `rows`, in descending order.
Eigenpairs descending(const Vector& values, View rows, Index count, Index k) {
  Eigenpairs pairs{values.segment(count - k, k).reverse(), allocate(rows.cols, k, "eigenvectors")};
  Range{0, k}.in_steps(16, [&](Range some) {
    for (Index i = 0; i < rows.cols; ++i) {
      for (Index j = some.begin; j < some.end; ++j) pairs.vectors(i, j) = rows(count - 1 - j, i);
    }
  });
  return pairs;
}

// Threaded OpenBLAS changes its results with the thread count, and hangs after a fork.
template <class Call>
void on_one_blas_thread(Call&& call) {
  const auto hold = on_pool_thread() ? nullptr : host().hold_blas;
  if (hold) hold(true);
  call();
  if (hold) hold(false);
}

template <class Int>
Eigenpairs lapack_eigh(Matrix a, Index k) {
  using D = double*;
  using I = Int*;
  char vectors = 'V', by_index = 'I', lower = 'L';
  Int n = static_cast<Int>(a.rows()), info = 0;
  Vector values(n);
  if (few(n, k)) {
    const auto dsyevr = reinterpret_cast<void (*)(char*, char*, char*, I, D, I, D, D, I, I, D, I, D,
                                                  D, I, I, D, I, I, I, I)>(lapack().dsyevr);
    Matrix scratch = a, rows(k, n);
    Int first = n - static_cast<Int>(k) + 1, found = 0, work_size = 100 * n, int_size = 10 * n;
    Vector work(work_size);
    std::vector<Int> ints(int_size), support(2 * n);
    double unused = 0;
    on_one_blas_thread([&] {
      dsyevr(&vectors, &by_index, &lower, &n, scratch.data(), &n, &unused, &unused, &first, &n,
             &unused, &found, values.data(), rows.data(), &n, support.data(), work.data(),
             &work_size, ints.data(), &int_size, &info);
    });
    // Bisection can miss eigenvalues in a tight cluster.
    if (info == 0 && found == k) return descending(values, view(rows), k, k);
  }
  const auto dsyevd =
      reinterpret_cast<void (*)(char*, char*, I, D, I, D, D, I, I, I, I)>(lapack().dsyevd);
  // The surplus over the documented minimum lets the back-transformation run in blocks.
  Int work_size =
      2 * n * n + std::min<Int>(70 * n + 4200, std::numeric_limits<Int>::max() - 2 * n * n);
  Int int_size = 3 + 5 * n;
  Matrix work = allocate(work_size, 1, "an eigendecomposition");
  std::vector<Int> ints(int_size);
  on_one_blas_thread([&] {
    dsyevd(&vectors, &lower, &n, a.data(), &n, values.data(), work.data(), &work_size, ints.data(),
           &int_size, &info);
  });
  if (info != 0) throw_failure();
  work.resize(0, 0);
  return descending(values, view(a), n, k);
}

}  // namespace

Lapack& lapack() {
  static Lapack routines;
  return routines;
}

Eigenpairs eigh(Matrix a, Index k) {
  const Index size = a.rows();
  if (k == 0) return {Vector(), Matrix(size, 0)};
  require_memory(size, size, few(size, k) ? 1 : 3, "an eigendecomposition");
  check_interrupt();
  if (size > kLargestForEigen && lapack().dsyevd) {
    if (lapack().int64) return lapack_eigh<std::int64_t>(std::move(a), k);
    if (size <= kLargestForLapack32) return lapack_eigh<std::int32_t>(std::move(a), k);
    throw std::invalid_argument("Matrices above 32766 x 32766 cannot be fully decomposed.");
  }
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(
      Eigen::Map<const Eigen::MatrixXd>(a.data(), size, size));
  if (solver.info() != Eigen::Success) throw_failure();
  return descending(solver.eigenvalues(), view(solver.eigenvectors()).transposed(), size, k);
}

double eigh_cost(Index size, Index k) {
  const double n = volume(size);
  return few(size, k) ? n * (n * (0.045 * n + 15) + 350 * volume(k)) : n * n * (0.11 * n + 70);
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
