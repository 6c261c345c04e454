#include "linalg/dense_operator.h"

#include <cmath>

#include "base/parallel.h"
#include "base/symmetric_product.h"

namespace pyprep {
namespace {

// Float32 products err by 1e-7 of the largest eigenvalue, so it must not be far above the last.
constexpr double kWidestSpan = 300;

template <class T>
OperatorTraits packed_traits(Index size) {
  return {size, [=](Index k) { return PackedSymmetric<T>::cost(size, k); },
          std::is_same_v<T, float>};
}

template <class T>
LinearMap packed_product(const Matrix& a) {
  return [packed = PackedSymmetric<T>(view(a))](View v) { return packed.times(v); };
}

// No eigenvalue exceeds the Frobenius norm, the first k sum to at most sqrt(k) times that, and the
// k-th is no smaller than the mean of the rest.
bool suits_float32(const Matrix& a, Index k) {
  const Index size = a.rows();
  const double norm = std::sqrt(sum_ranges(Partition(size, volume(size) / 4), [&](Range rows) {
    double squares = 0;
    for (Index i = rows.begin; i < rows.end; ++i) {
      squares += a(i, i) * a(i, i) + 2 * a.row(i).tail(size - 1 - i).squaredNorm();
    }
    return squares;
  }));
  const double least = (a.trace() - std::sqrt(volume(k)) * norm) / volume(size);
  return norm <= kWidestSpan * least && least > 1e-20 && norm < 1e20;
}

// eigh_cost is the time that passes, and the other costs are sums over two cores.
double direct_cost(Index size, Index k) { return 2 * eigh_cost(size, k); }

}  // namespace

DenseOperator::DenseOperator(const Matrix& a, Index k, bool rough)
    : a_(a),
      k_(k),
      traits_(rough && suits_float32(a, k) ? packed_traits<float>(a.rows())
                                           : packed_traits<double>(a.rows())) {}

Matrix DenseOperator::times(View v) {
  if (!packed_) packed_ = traits_.float32 ? packed_product<float>(a_) : packed_product<double>(a_);
  return packed_(v);
}

Eigenpairs DenseOperator::leading_pairs(double tolerance) {
  KrylovOptions options;
  options.tolerance = traits_.float32 ? std::max(tolerance, kToleranceInFloat32) : tolerance;
  options.trace = a_.trace();
  options.budget = direct_cost(a_.rows(), k_);
  if (2 * krylov_cost(traits_, k_) < options.budget) {
    auto pairs = krylov_eigh({traits_, [this](View v) { return times(v); }}, k_, options);
    if (pairs) return std::move(*pairs);
  }
  return eigh(a_, k_);
}

double leading_pairs_cost(Index size, Index k) {
  return std::min(2 * krylov_cost(packed_traits<double>(size), k), direct_cost(size, k));
}

double flat_leading_pairs_cost(Index size, Index k, bool rough) {
  const double lanczos = rough
                             ? flat_krylov_cost(packed_traits<float>(size), k, kToleranceInFloat32)
                             : flat_krylov_cost(packed_traits<double>(size), k, 1e-13);
  return std::min(lanczos, direct_cost(size, k));
}

}  // namespace pyprep
