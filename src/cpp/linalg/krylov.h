// The largest eigenpairs of a positive semi-definite operator, from products with it alone.
#pragma once

#include <functional>
#include <optional>

#include "linalg/eigh.h"

namespace pyprep {

using LinearMap = std::function<Matrix(View)>;

// What planning needs to know of an operator.
struct OperatorTraits {
  Index size;
  std::function<double(Index columns)> cost;  // Nanoseconds on one core.
  bool float32 = false;                       // Whether its products have only that precision.
};

struct SymmetricOperator : OperatorTraits {
  LinearMap times;
};

// The least that float32 products can reach.
inline constexpr double kToleranceInFloat32 = 1e-6;

struct KrylovOptions {
  // An eigenpair is done when its residual is below tolerance * eigenvalue, and smaller still in
  // proportion to its gap if another eigenvalue lies within a tenth of it.
  double tolerance = 1e-8;
  double budget = kInfinity;  // Gives up if the rest seems to need more nanoseconds than this.
  double least_share = 0;     // Ends early if the k-th eigenvalue is below this share of the first.
  double largest_locked = 0;  // The largest eigenvalue among the locked vectors.
  View locked;                // An orthonormal basis to stay orthogonal to.
  double trace = 0;  // Of the operator, if known. It shows early that the budget will not do.
};

// Block Lanczos with thick restarts (Wu and Simon, 2000). Returns nothing if the budget runs out.
// Eigenvalues are good to about 1e-16 of the largest, as in a direct method.
std::optional<Eigenpairs> krylov_eigh(const SymmetricOperator& op, Index k,
                                      const KrylovOptions& options);

// What it is likely to cost when the spectrum decays; infinite if k is too large for it.
double krylov_cost(const OperatorTraits& op, Index k);

// And when the wanted eigenvalues lie at the edge of noise.
double flat_krylov_cost(const OperatorTraits& op, Index k, double tolerance);

}  // namespace pyprep
