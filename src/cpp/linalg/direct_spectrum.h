// Eigenpairs from the whole Gram matrix.
#pragma once

#include "linalg/gram_problem.h"

namespace pyprep {

// As gram_spectrum. With `rough` the matrix is formed in float32, unless that proves too coarse.
GramSpectrum direct_spectrum(const GramProblem& problem, Index k, double fraction, bool rough);

}  // namespace pyprep
