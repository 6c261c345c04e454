#include "linalg/gram_spectrum.h"

#include "base/host.h"
#include "linalg/basis.h"
#include "linalg/dense_operator.h"
#include "linalg/direct_spectrum.h"
#include "linalg/refinement.h"

namespace pyprep {
namespace {

// Each level of Lanczos reaches six orders of magnitude further down.
constexpr int kMostLevels = 9;
// Work of fewer nanoseconds than this goes on to the accuracy of a direct method.
constexpr double kCheap = 10e6;
// Above this size a Gram matrix is no way out when the Krylov iteration is slow.
constexpr Index kLargestFallback = 8192;

class Solver {
 public:
  explicit Solver(const GramProblem& problem)
      : problem_(problem), a_(problem.a), size_(problem.size()), trace_(problem.trace()) {}

  GramSpectrum solve(Index k, double fraction, SpectrumMethod method) {
    if (fraction > 0) return direct_spectrum(problem_, size_, fraction, float32_pays(size_));
    if (k == 0) return {{Vector(), Matrix(size_, 0)}, trace_};
    const bool automatic = method == SpectrumMethod::kAuto;
    const bool float32 = float32_pays(k);
    const double plain = a_.gram_cost(problem_.of_rows, float32) + leading_pairs_cost(size_, k);
    const double mixed = plain < kCheap ? kInfinity : mixed_cost(k), best = std::min(plain, mixed);
    const double in_float64 = krylov_cost(traits(false), k);
    const bool rough = problem_.float32 && !a_.table().sparse() && in_float64 >= kCheap &&
                       problem_.float32_may_resolve(k) && krylov_cost(traits(true), k) < in_float64;
    if (method == SpectrumMethod::kKrylov || (automatic && krylov_cost(traits(rough), k) < best)) {
      // A spectrum that slows the iteration on A would slow it on the Gram matrix too.
      const double fallback = flat_cost(k, float32, mixed < plain);
      const double budget = automatic && size_ <= kLargestFallback ? fallback : kInfinity;
      auto spectrum = rough ? krylov_in_float32(k, budget) : finish(krylov(k, budget), k, false);
      if (spectrum) return std::move(*spectrum);
    }
    if (method == SpectrumMethod::kMixedPrecision || (automatic && mixed < plain)) {
      if (auto spectrum = finish(mixed_precision(k), k, false)) return std::move(*spectrum);
    }
    return direct_spectrum(problem_, k, 0, float32);
  }

 private:
  OperatorTraits traits(bool float32) const {
    return {size_,
            [this, float32](Index k) { return a_.gram_times_cost(problem_.of_rows, k, float32); },
            float32};
  }

  bool float32_pays(Index k) const {
    const double wide = a_.gram_cost(problem_.of_rows, false);
    return problem_.float32 && (!problem_.of_rows || 4 * k <= size_) && wide > 1e6 &&
           a_.gram_cost(problem_.of_rows, true) < 0.75 * wide;
  }

  std::optional<GramSpectrum> finish(std::optional<Eigenpairs> pairs, Index k, bool rough) const {
    if (!pairs) return std::nullopt;
    auto rest = problem_.rest_after(*pairs, rough);
    // A large table is not worth a Gram matrix for the rest alone.
    if (!rest && !rough && size_ > kLargestFallback / 8) rest = problem_.rest_by_columns(*pairs);
    if (!rest) return std::nullopt;
    return problem_.spectrum_of(std::move(*pairs), k, *rest);
  }

  double mixed_cost(Index k) const {
    if (problem_.float32 || a_.table().sparse() || 2 * k > size_) return kInfinity;
    if (!problem_.float32_may_resolve(k)) return kInfinity;
    return a_.gram_cost(problem_.of_rows, true) + a_.round_trip_cost(round_up(k, 4)) +
           1.3 * leading_pairs_cost(size_, k);
  }

  // What a Gram matrix and its eigenpairs cost if the spectrum is flat.
  double flat_cost(Index k, bool float32, bool mixed) const {
    const double pairs = flat_leading_pairs_cost(size_, k, float32 || mixed);
    return a_.gram_cost(problem_.of_rows, float32 || mixed) + pairs +
           (mixed ? a_.round_trip_cost(round_up(k, 4)) + 0.6 * pairs : 0);
  }

  // Finds the wanted subspace from a float32 Gram matrix, and corrects it by float64 passes.
  std::optional<Eigenpairs> mixed_precision(Index k) const {
    require_memory(size_, size_, 2, "a matrix of cross-products");
    const Matrix g = a_.gram<float>(problem_.of_rows);
    DenseOperator nearby(g, std::min(round_up(k, 4), size_), true);
    Eigenpairs rough = nearby.leading_pairs(kToleranceInFloat32);
    if (rough.values[k - 1] <= kResolved * rough.values[0]) return std::nullopt;
    return refine_eigenpairs([&](View v) { return a_.gram_times(problem_.of_rows, v); },
                             [&](View v) { return nearby.times(v); }, std::move(rough.vectors), k);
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
      const Index count =
          depth ? missing : std::min(k, most_resolved(problem_.column_norms.square()));
      auto level = krylov_eigh(
          op, count,
          {tolerance, budget, 0, depth ? found.values[0] : 0, found.basis(), depth ? 0 : trace_});
      if (!level) return std::nullopt;
      level->values = level->values.cwiseMax(0);
      const Index resolved = level->count_above(kResolved * level->values[0]);
      const bool last = resolved == 0 || depth == kMostLevels ||
                        (depth > 0 && problem_.are_noise(*level, {0, missing}, found.values[0]));
      if (!last && resolved < missing) {
        // One more product clears them of traces that would pass for small eigenvalues.
        level->vectors = op.times(view(level->vectors).col_range({0, resolved})) *
                         level->values.head(resolved).cwiseInverse().asDiagonal();
        orthonormalize(level->vectors, found.basis());
      }
      found.append(*level, last ? count : resolved, k);
    }
    return found;
  }

  // Runs again in float64 if the eigenvalues turn out to span too much.
  std::optional<GramSpectrum> krylov_in_float32(Index k, double budget) const {
    const SymmetricOperator op{traits(true),
                               [&](View v) { return a_.gram_times<float>(problem_.of_rows, v); }};
    auto pairs =
        krylov_eigh(op, k, {kToleranceInFloat32, budget, kResolvedInFloat32, 0, {}, trace_});
    if (!pairs) return std::nullopt;
    const bool resolved = pairs->values[k - 1] > kResolvedInFloat32 * pairs->values[0];
    auto spectrum = resolved ? finish(std::move(pairs), k, true) : std::nullopt;
    return spectrum ? spectrum : finish(krylov(k, budget), k, false);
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
