// The largest eigenpairs of A'A or AA', each accurate relative to its own size, by the method that
// is expected to be cheapest.
#pragma once

#include "linalg/gram_problem.h"

namespace pyprep {

enum class SpectrumMethod { kAuto, kDirect, kMixedPrecision, kKrylov };

// With `fraction` above zero, k is ignored, and the fewest eigenpairs that hold more than that
// share of the trace are returned.
GramSpectrum gram_spectrum(const GramProblem& problem, Index k, double fraction,
                           SpectrumMethod method);

}  // namespace pyprep
