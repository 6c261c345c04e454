#include "linalg/gram_spectrum.h"

#include <numeric>

#include "base/host.h"
#include "base/product.h"
#include "linalg/basis.h"
#include "linalg/krylov.h"
#include "linalg/refinement.h"

namespace pyprep {
namespace {

// Each level of refinement reaches six orders of magnitude further down.
constexpr int kMostLevels = 9;
// A float32 Gram matrix errs by 1e-8 of its diagonal, or a few times 1e-7 where values repeat.
constexpr double kResolvedInFloat32 = 1e-3;
// Work of fewer nanoseconds than this goes on to the accuracy of a direct method.
constexpr double kCheap = 10e6;
// Above this size a Gram matrix is no way out when the Krylov iteration is slow.
constexpr Index kLargestFallback = 8192;

Index count_above(const Vector& values, double floor) { return (values.array() > floor).count(); }

void append(Eigenpairs& to, const Eigenpairs& from, Index count) {
  const Index size = to.values.size();
  to.values.conservativeResize(size + count);
  to.values.tail(count) = from.values.head(count);
  Matrix joined = allocate(from.vectors.rows(), size + count, "eigenvectors");
  if (size > 0) joined.leftCols(size) = to.vectors;
  joined.rightCols(count) = from.vectors.leftCols(count);
  to.vectors = std::move(joined);
}

class Solver {
 public:
  explicit Solver(const GramProblem& problem)
      : problem_(problem),
        a_(problem.a),
        size_(problem.size()),
        trace_(problem.column_norms.square().sum()) {}

  GramSpectrum solve(Index k, double fraction, SpectrumMethod method) {
    if (fraction > 0) return direct(size_, fraction, float32_pays(size_));
    if (k == 0) return {{Vector(), Matrix(size_, 0)}, trace_};
    const bool automatic = method == SpectrumMethod::kAuto;
    const bool float32 = float32_pays(k);
    const double plain =
        a_.gram_cost(problem_.of_rows, float32) + leading_eigenpairs_cost(size_, k);
    const double mixed = plain < kCheap ? kInfinity : mixed_cost(k), best = std::min(plain, mixed);
    const double in_float64 = krylov_cost(traits(false), k);
    const bool rough = problem_.float32 && !a_.table().sparse() && in_float64 >= kCheap &&
                       may_resolve(k) && krylov_cost(traits(true), k) < in_float64;
    if (method == SpectrumMethod::kKrylov || (automatic && krylov_cost(traits(rough), k) < best)) {
      // A spectrum that slows the iteration on A would slow it on the Gram matrix too.
      const double fallback =
          best + std::min(2 * eigh_cost(size_, k), 5 * leading_eigenpairs_cost(size_, k));
      const double budget = automatic && size_ <= kLargestFallback ? fallback : kInfinity;
      if (auto pairs = rough ? krylov_in_float32(k, budget) : krylov(k, budget)) {
        // The trace gives the rest by subtraction, unless that cancels.
        if (size_ > kLargestFallback / 8 || !cancels(*pairs, false)) return finish(*pairs, k);
      }
    }
    if (method == SpectrumMethod::kMixedPrecision || (automatic && mixed < plain)) {
      if (auto pairs = mixed_precision(k)) return finish(*pairs, k);
    }
    return direct(k, 0, float32);
  }

 private:
  OperatorTraits traits(bool float32) const {
    return {size_,
            [this, float32](Index k) { return a_.gram_times_cost(problem_.of_rows, k, float32); },
            float32};
  }

  // Whether float32 may resolve the k-th eigenvalue. None from there on exceeds what the smaller
  // columns hold together.
  bool may_resolve(Index k) const {
    Array squares = problem_.column_norms.square();
    std::nth_element(squares.begin(), squares.begin() + (k - 1), squares.end(), std::greater<>());
    return squares.tail(squares.size() - k + 1).sum() >= kResolvedInFloat32 * trace_;
  }

  bool float32_pays(Index k) const {
    const double wide = a_.gram_cost(problem_.of_rows, false);
    return problem_.float32 && (!problem_.of_rows || 4 * k <= size_) && wide > 1e6 &&
           a_.gram_cost(problem_.of_rows, true) < 0.75 * wide;
  }

  bool cancels(const Eigenpairs& pairs, bool float32) const {
    return trace_ - pairs.values.sum() <
           (float32 || problem_.rough_norms ? kResolvedInFloat32 : kResolved) * trace_;
  }

  // Whether an eigenvalue is no more than the rounding of the data and of our arithmetic.
  bool is_noise(const Eigenpairs& pairs, Index i, double largest) const {
    if (problem_.of_rows) return pairs.values[i] <= 1e-28 * largest;
    const auto v = pairs.vectors.col(i).array();
    return pairs.values[i] <= 1e-56 * largest + 1e-25 * (v * problem_.column_norms).square().sum() +
                                  (kEpsilon * v * problem_.column_shifts).square().sum();
  }

  bool all_noise(const Eigenpairs& pairs, Index count, double largest) const {
    for (Index i = 0; i < count; ++i) {
      if (!is_noise(pairs, i, largest)) return false;
    }
    return true;
  }

  GramSpectrum finish(Eigenpairs& pairs, Index k) const {
    const Index count = pairs.values.size();
    const double largest = pairs.values[0];
    for (Index i = count_above(pairs.values, kResolved * largest); i < count; ++i) {
      if (is_noise(pairs, i, largest)) pairs.values[i] = 0;
    }
    if (!std::is_sorted(pairs.values.begin(), pairs.values.end(), std::greater<>())) {
      Indices order(count);
      std::iota(order.begin(), order.end(), 0);
      std::stable_sort(order.begin(), order.end(),
                       [&](Index i, Index j) { return pairs.values[i] > pairs.values[j]; });
      pairs = {pairs.values(order), pairs.vectors(Eigen::all, order)};
    }
    double rest = count == size_ ? pairs.values.tail(count - k).sum() : trace_ - pairs.values.sum();
    if (count < size_ && (pairs.values[k - 1] == 0 || rest < 16 * kEpsilon * trace_)) rest = 0;
    if (k < count) pairs = {pairs.values.head(k), pairs.vectors.leftCols(k)};
    return {std::move(pairs), rest};
  }

  // basis' G basis, from A and not from G.
  Matrix restricted_gram(const Matrix& basis) const {
    if (problem_.of_rows) return gram(view(a_.transposed_times(view(basis))));
    const Index t = basis.cols();
    const auto add = [t](Range, MatrixMap block, Vector& sums) {
      multiply_add(target(MatrixMap(sums.data(), t, t)), view(block).transposed(), view(block),
                   Fill::kUpper);
    };
    Matrix sum = MatrixMap(a_.round_trip(view(basis), t * t, add, false).sums.data(), t, t);
    mirror_upper(sum);
    return sum;
  }

  GramSpectrum direct(Index k, double fraction, bool float32) const {
    require_memory(size_, size_, 6 * k <= size_ ? 2 : 5, "a matrix of cross-products");
    Matrix g = float32 ? a_.gram<float>(problem_.of_rows) : a_.gram<double>(problem_.of_rows);
    Eigenpairs level = fraction > 0 ? eigh(g, trace_ > 0 ? size_ : 1, fraction * trace_)
                                    : leading_eigenpairs(g, k, float32 ? 1e-8 : 1e-13);
    k = level.values.size();
    const double largest = level.values[0];
    double floor = float32 ? kResolvedInFloat32 * g.diagonal().maxCoeff() : kResolved * largest;
    const Index wanted = k < size_ && cancels(level, float32) ? size_ : k;
    if (count_above(level.values, floor) >= wanted || largest == 0) return finish(level, k);
    if (level.values.size() < size_) level = eigh(g, size_);
    if (float32 && 3 * count_above(level.values, floor) < 2 * size_) {
      return direct(k, 0, false);  // Cheaper than refining so large a subspace.
    }

    Eigenpairs found;
    Matrix basis;  // What g is restricted to; empty at first.
    const auto lift = [&](Matrix v) { return basis.size() ? multiply(view(basis), view(v)) : v; };
    for (int depth = 0;; ++depth) {
      const Index missing = wanted - found.values.size();
      const Index resolved = count_above(level.values, floor);
      const Eigenpairs lifted{level.values.cwiseMax(0), lift(level.vectors)};
      if (resolved >= missing || resolved == 0 || depth == kMostLevels ||
          (depth > 0 && all_noise(lifted, missing, largest))) {
        append(found, lifted, missing);
        return finish(found, k);
      }
      append(found, lifted, resolved);
      // When columns differ in scale, g is far more accurate than its eigenvectors. One Newton
      // step against it removes the traces of large eigenvectors from the small ones.
      const View head = view(level.vectors).col_range({0, resolved});
      Matrix tail = level.vectors.rightCols(g.rows() - resolved);
      const Matrix traces = -(level.values.head(resolved).cwiseInverse().asDiagonal() *
                              multiply(head.transposed(), view(multiply(view(g), view(tail)))));
      multiply_add(target(tail), head, view(traces));
      basis = lift(std::move(tail));
      g = restricted_gram(basis);
      level = eigh(g, g.rows());
      floor = kResolved * level.values[0];
    }
  }

  double mixed_cost(Index k) const {
    if (problem_.float32 || a_.table().sparse() || 2 * k > size_) return kInfinity;
    if (!may_resolve(k)) return kInfinity;
    return a_.gram_cost(problem_.of_rows, true) + a_.round_trip_cost(round_up(k, 4)) +
           1.3 * leading_eigenpairs_cost(size_, k);
  }

  // Finds the wanted subspace from a float32 Gram matrix, and corrects it by one float64 pass.
  std::optional<Eigenpairs> mixed_precision(Index k) const {
    require_memory(size_, size_, 2, "a matrix of cross-products");
    const Matrix g = a_.gram<float>(problem_.of_rows);
    const Eigenpairs rough = leading_eigenpairs(g, std::min(round_up(k, 4), size_), 1e-6);
    if (rough.values[k - 1] <= kResolved * rough.values[0]) return std::nullopt;
    auto pairs = refine_eigenpairs(g, rough.vectors,
                                   a_.gram_times(problem_.of_rows, view(rough.vectors)), k);
    return pairs && !cancels(*pairs, false) ? pairs : std::nullopt;
  }

  // Small eigenvalues are reached by running again, orthogonal to the large ones.
  std::optional<Eigenpairs> krylov(Index k, double budget) const {
    const double tolerance = krylov_cost(traits(false), k) < kCheap ? 1e-13
                             : problem_.float32                     ? 1e-6
                                                                    : 1e-8;
    const SymmetricOperator op{traits(false), a_.gram_operator(problem_.of_rows)};
    Eigenpairs found{Vector(), Matrix(size_, 0)};
    for (int depth = 0; found.values.size() < k; ++depth) {
      const Index missing = k - found.values.size();
      auto level = krylov_eigh(op, missing,
                               {tolerance, budget, 0, depth ? found.values[0] : 0,
                                view(found.vectors), depth ? 0 : trace_});
      if (!level) return std::nullopt;
      level->values = level->values.cwiseMax(0);
      const Index resolved = count_above(level->values, kResolved * level->values[0]);
      const bool last = resolved == 0 || depth == kMostLevels ||
                        (depth > 0 && all_noise(*level, missing, found.values[0]));
      append(found, *level, last ? missing : resolved);
    }
    return found;
  }

  std::optional<Eigenpairs> krylov_in_float32(Index k, double budget) const {
    const SymmetricOperator op{traits(true),
                               [&](View v) { return a_.gram_times<float>(problem_.of_rows, v); }};
    auto pairs = krylov_eigh(op, k, {1e-6, budget, kResolvedInFloat32, 0, {}, trace_});
    if (!pairs) return std::nullopt;
    const bool resolved = pairs->values[k - 1] > kResolvedInFloat32 * pairs->values[0];
    return resolved && !cancels(*pairs, true) ? pairs : krylov(k, budget);
  }

  const GramProblem& problem_;
  const Design& a_;
  Index size_;
  double trace_;
};

}  // namespace

GramSpectrum gram_spectrum(const GramProblem& problem, Index k, double fraction,
                           SpectrumMethod method) {
  return Solver(problem).solve(k, fraction, method);
}

}  // namespace pyprep
