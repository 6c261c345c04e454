// Exact eigenpairs from those of a slightly wrong matrix, and one exact product.
#pragma once

#include <optional>

#include "linalg/eigh.h"

namespace pyprep {

// `rough` holds k or more leading eigenvectors of `nearby`, and `image` their product with the true
// matrix. Returns its k leading eigenpairs, if they can be shown to have residuals below 1e-9 of
// their eigenvalues.
std::optional<Eigenpairs> refine_eigenpairs(const Matrix& nearby, const Matrix& rough,
                                            const Matrix& image, Index k);

}  // namespace pyprep
