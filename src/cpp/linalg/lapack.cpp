#include "linalg/lapack.h"

#include <cstdint>

#include "base/host.h"
#include "base/parallel.h"

namespace pyprep {
namespace {

// Fortran takes every argument by address.
template <class... Arguments>
void call(void* routine, Arguments*... arguments) {
  reinterpret_cast<void (*)(Arguments*...)>(routine)(arguments...);
}

template <class Body>
bool with_integers(Body&& body) {
  return lapack().int64 ? body(std::int64_t{}) : body(std::int32_t{});
}

}  // namespace

Lapack& lapack() {
  static Lapack routines;
  return routines;
}

void on_one_blas_thread(const std::function<void()>& work) {
  const auto hold = on_pool_thread() ? nullptr : host().hold_blas;
  if (!hold) return work();
  hold(true);
  try {
    work();
  } catch (const std::exception&) {
    hold(false);
    throw;
  }
  hold(false);
}

bool divide_and_conquer(Eigen::Ref<Vector> diagonal, Vector off_diagonal, Strided<double> rows) {
  return with_integers([&](auto info) {
    using Int = decltype(info);
    Int n = static_cast<Int>(diagonal.size()), stride = static_cast<Int>(rows.row_stride);
    Int work_size = 1 + 4 * n + n * n, int_size = 3 + 5 * n;
    Vector work(work_size);
    std::vector<Int> ints(int_size);
    call(lapack().dstedc, "I", &n, diagonal.data(), off_diagonal.data(), rows.data, &stride,
         work.data(), &work_size, ints.data(), &int_size, &info);
    return info == 0;
  });
}

bool largest_tridiagonal_pairs(Vector diagonal, Vector off_diagonal, Vector& values, Matrix& rows) {
  return with_integers([&](auto info) {
    using Int = decltype(info);
    Int n = static_cast<Int>(diagonal.size()), wanted = static_cast<Int>(rows.rows());
    Int first = n - wanted + 1, found = 0, relative = 0, work_size = 18 * n, int_size = 10 * n;
    Vector all(n), work(work_size);
    std::vector<Int> ints(int_size), support(2 * n);
    double unused = 0;
    on_one_blas_thread([&] {
      call(lapack().dstemr, "V", "I", &n, diagonal.data(), off_diagonal.data(), &unused, &unused,
           &first, &n, &found, all.data(), rows.data(), &n, &wanted, support.data(), &relative,
           work.data(), &work_size, ints.data(), &int_size, &info);
    });
    values = all.head(wanted);
    return info == 0 && found == wanted;
  });
}

bool secular_root(const Vector& poles, const Vector& z, double rho, Index i, double& root,
                  double* distances) {
  return with_integers([&](auto info) {
    using Int = decltype(info);
    Int n = static_cast<Int>(poles.size()), which = static_cast<Int>(i + 1);
    call(lapack().dlaed4, &n, &which, poles.data(), z.data(), distances, &rho, &root, &info);
    return info == 0;
  });
}

}  // namespace pyprep
