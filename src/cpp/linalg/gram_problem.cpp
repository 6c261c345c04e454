#include "linalg/gram_problem.h"

#include <numeric>

#include "base/product.h"
#include "linalg/basis.h"

namespace pyprep {
namespace {

// In units of squared norms.
constexpr double kNoiseOfColumn = 1e-25, kNoiseOfRows = 1e-28;

// Whether what a subspace leaves unexplained is no more than rounding.
bool is_noise(const GramProblem& problem, const Array& left) {
  if (problem.of_rows) return left.sum() <= kNoiseOfRows * problem.trace();
  return (left <= kNoiseOfColumn * problem.column_norms.square() +
                      (kEpsilon * problem.column_shifts).square())
      .all();
}

}  // namespace

// No eigenvalue from the k-th on exceeds what the smaller columns hold together.
Index most_resolved(Array diagonal) {
  std::sort(diagonal.begin(), diagonal.end());
  const Index size = diagonal.size();
  Index count = size;
  for (double sum = 0; count > 1; --count) {
    sum += diagonal[size - count];
    if (sum > kResolved * diagonal[size - 1]) break;
  }
  return count;
}

bool GramProblem::float32_may_resolve(Index k) const {
  Array squares = column_norms.square();
  std::nth_element(squares.begin(), squares.begin() + (k - 1), squares.end(), std::greater<>());
  return squares.tail(squares.size() - k + 1).sum() >= kResolvedInFloat32 * trace();
}

bool GramProblem::are_noise(const Eigenpairs& pairs, Range which, double largest) const {
  for (Index i = which.begin; i < which.end; ++i) {
    const auto v = pairs.vectors.col(i).array();
    const double noise = of_rows ? kNoiseOfRows * largest
                                 : 1e-56 * largest +
                                       kNoiseOfColumn * (v * column_norms).square().sum() +
                                       (kEpsilon * v * column_shifts).square().sum();
    if (pairs.values[i] > noise) return false;
  }
  return true;
}

// The trace gives it by subtraction. Where that cancels, A less its projection is measured.
std::optional<double> GramProblem::rest_after(const Eigenpairs& pairs, bool rough) const {
  const Index k = pairs.values.size();
  const double whole = trace(), difference = whole - pairs.values.sum();
  if (k == size() || are_noise(pairs, {k - 1, k}, pairs.values[0])) return 0;
  if (difference >= (rough || rough_norms ? kResolvedInFloat32 : kResolved) * whole)
    return difference;
  if (a.table().sparse()) return std::nullopt;
  // Float32 then errs little more than the data's own rounding does.
  if (float32 && float32_may_resolve(k + 1)) {
    return a.unexplained<float>(of_rows, view(pairs.vectors)).sum();
  }
  const Array left = a.unexplained<double>(of_rows, view(pairs.vectors));
  if (left.sum() > (rough ? 1e-8 : 1e-19) * whole) return left.sum();
  return is_noise(*this, left) ? std::optional(0.0) : std::nullopt;
}

bool GramProblem::leaves_noise(const Eigenpairs& pairs) const {
  return is_noise(*this, a.unexplained<double>(of_rows, pairs.basis()));
}

// Each column has its own subtraction. Those that cancel altogether are taken to leave nothing.
double GramProblem::rest_by_columns(const Eigenpairs& pairs) const {
  Matrix left = of_rows ? pairs.vectors : a.times(view(pairs.vectors));
  orthonormalize(left, View{});
  const Array squares = column_norms.square();
  const Array rests = squares - a.transposed_times(view(left)).rowwise().squaredNorm().array();
  return (rests > 1e-13 * squares).select(rests, 0).sum();
}

GramSpectrum GramProblem::spectrum_of(Eigenpairs pairs, Index k, double rest) const {
  const Index count = pairs.values.size();
  const double largest = pairs.values[0];
  for (Index i = pairs.count_above(kResolved * largest); i < count; ++i) {
    if (are_noise(pairs, {i, i + 1}, largest)) pairs.values[i] = 0;
  }
  if (!std::is_sorted(pairs.values.begin(), pairs.values.end(), std::greater<>())) {
    Indices order(count);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](Index i, Index j) { return pairs.values[i] > pairs.values[j]; });
    pairs = {pairs.values(order), pairs.vectors(Eigen::all, order)};
  }
  rest += pairs.values.tail(count - k).sum();
  if (k < count) pairs = {pairs.values.head(k), pairs.vectors.leftCols(k)};
  return {std::move(pairs), rest};
}

}  // namespace pyprep
