#include "linalg/eigh.h"

#include <Eigen/Eigenvalues>
#include <cstdint>
#include <stdexcept>

#include "base/host.h"
#include "base/parallel.h"
#include "base/product.h"
#include "linalg/tridiagonal.h"
#include "stats/moments.h"

namespace pyprep {
namespace {

// Eigen's QR iteration wins on small matrices, LAPACK's divide and conquer on large ones.
constexpr Index kLargestForEigen = 48;
// Beyond this, dstedc's workspace cannot be counted in 32 bits.
constexpr Index kLargestForLapack32 = 46000;
constexpr const char* kPurpose = "an eigendecomposition";

[[noreturn]] void throw_failure() {
  throw std::runtime_error("The eigendecomposition did not converge.");
}

bool few(Index size, Index k) { return 10 * k <= size; }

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

// The k largest eigenpairs of T, ascending, with the vectors as rows.
template <class Int>
std::pair<Vector, Matrix> solve_tridiagonal(const Tridiagonal& t, Index k) {
  using D = double*;
  using I = Int*;
  Int n = static_cast<Int>(t.diagonal().size()), info = 0;
  Vector diagonal = t.diagonal(), off_diagonal = t.off_diagonal();
  if (few(n, k)) {
    const auto dstemr = reinterpret_cast<void (*)(char*, char*, I, D, D, D, D, I, I, I, D, D, I, I,
                                                  I, I, D, I, I, I, I)>(lapack().dstemr);
    char vectors = 'V', by_index = 'I';
    Int wanted = static_cast<Int>(k), first = n - wanted + 1, found = 0, relative = 0;
    Int work_size = 18 * n, int_size = 10 * n;
    Vector values(n), work(work_size);
    Matrix rows(k, n);
    std::vector<Int> ints(int_size), support(2 * n);
    double unused = 0;
    on_one_blas_thread([&] {
      dstemr(&vectors, &by_index, &n, diagonal.data(), off_diagonal.data(), &unused, &unused,
             &first, &n, &found, values.data(), rows.data(), &n, &wanted, support.data(), &relative,
             work.data(), &work_size, ints.data(), &int_size, &info);
    });
    // It can fail, or lose orthogonality, in a tight cluster. Divide and conquer does not.
    if (info == 0 && found == k && gram(view(rows).transposed()).isIdentity(1e-12)) {
      return {values.head(k), std::move(rows)};
    }
    diagonal = t.diagonal();
    off_diagonal = t.off_diagonal();
  }
  const auto dstedc =
      reinterpret_cast<void (*)(char*, I, D, D, D, I, D, I, I, I, I)>(lapack().dstedc);
  char own_vectors = 'I';
  Int work_size = 1 + 4 * n + n * n, int_size = 3 + 5 * n;
  Matrix rows = allocate(n, n, kPurpose), work = allocate(work_size, 1, kPurpose);
  std::vector<Int> ints(int_size);
  on_one_blas_thread([&] {
    dstedc(&own_vectors, &n, diagonal.data(), off_diagonal.data(), rows.data(), &n, work.data(),
           &work_size, ints.data(), &int_size, &info);
  });
  if (info != 0) throw_failure();
  return {diagonal.tail(k), k == n ? std::move(rows) : Matrix(rows.bottomRows(k))};
}

Eigenpairs large_eigh(Matrix a, Index k) {
  const double unit = inverse_unit(a.cwiseAbs().maxCoeff());
  a *= unit;
  const Tridiagonal t(std::move(a));
  auto [values, rows] = lapack().int64 ? solve_tridiagonal<std::int64_t>(t, k)
                                       : solve_tridiagonal<std::int32_t>(t, k);
  t.transform_back(rows);
  return descending(values / unit, view(rows), k, k);
}

}  // namespace

Lapack& lapack() {
  static Lapack routines;
  return routines;
}

Eigenpairs eigh(Matrix a, Index k) {
  const Index size = a.rows();
  if (k == 0) return {Vector(), Matrix(size, 0)};
  require_memory(size, size, few(size, k) ? 0.5 : 2, kPurpose);
  check_interrupt();
  if (size > kLargestForEigen && lapack().dstedc) {
    if (lapack().int64 || size <= kLargestForLapack32) return large_eigh(std::move(a), k);
    throw std::invalid_argument("Matrices above 46000 x 46000 cannot be decomposed.");
  }
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(
      Eigen::Map<const Eigen::MatrixXd>(a.data(), size, size));
  if (solver.info() != Eigen::Success) throw_failure();
  return descending(solver.eigenvalues(), view(solver.eigenvectors()).transposed(), size, k);
}

double eigh_cost(Index size, Index k) {
  const double n = volume(size);
  return few(size, k) ? n * (n * (0.02 * n + 10) + 500 * volume(k)) : n * n * (0.06 * n + 50);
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
