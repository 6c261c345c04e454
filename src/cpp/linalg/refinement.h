// Exact eigenpairs from those of a slightly wrong matrix, and an exact product or two.
#pragma once

#include <optional>

#include "linalg/krylov.h"

namespace pyprep {

// `rough` holds k or more leading eigenvectors of `nearby`. Returns the k leading eigenpairs of
// `exact`, if they can be shown to have residuals below 1e-9 of their eigenvalues.
std::optional<Eigenpairs> refine_eigenpairs(const LinearMap& exact, const LinearMap& nearby,
                                            Matrix rough, Index k);

}  // namespace pyprep
