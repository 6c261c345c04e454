// The largest eigenpairs of A'A or AA', each accurate relative to its own size.
//
// A Gram matrix resolves eigenvalues to about 1e-16 of the largest. Smaller ones that are wanted
// are recovered by going back to A, restricted to the subspace that is still unresolved.
#pragma once

#include "linalg/design.h"
#include "linalg/eigh.h"

namespace pyprep {

enum class SpectrumMethod { kAuto, kDirect, kMixedPrecision, kKrylov };

struct GramProblem {
  const Design& a;
  bool of_rows;
  Array column_norms;        // Of A.
  Array column_shifts;       // The norms of the constant columns that centring took out of A.
  bool float32;              // Whether float32 accuracy is enough.
  bool rough_norms = false;  // Whether the norms have no more than that.

  Index size() const { return of_rows ? a.rows() : a.cols(); }
};

struct GramSpectrum {
  Eigenpairs pairs;  // Eigenvalues that are only rounding error are exactly zero.
  double rest;       // The sum of the eigenvalues left out.
};

// With `fraction` above zero, k is ignored, and the fewest eigenpairs that hold more than that
// share of the trace are returned.
GramSpectrum gram_spectrum(const GramProblem& problem, Index k, double fraction,
                           SpectrumMethod method);

// Eigenvalues down to this share of the largest come out of a float64 Gram matrix good to 1e-9.
inline constexpr double kResolved = 1e-6;

}  // namespace pyprep
