// The eigenproblem of A'A or AA', and what all methods for it share: telling small eigenvalues from
// rounding, and summing those that are not asked for.
#pragma once

#include <optional>

#include "linalg/design.h"
#include "linalg/eigh.h"

namespace pyprep {

// Eigenvalues down to this share of the largest come out of a float64 Gram matrix good to 1e-9.
inline constexpr double kResolved = 1e-6;
// A float32 Gram matrix errs by 1e-8 of its diagonal, or a few times 1e-7 where values repeat.
inline constexpr double kResolvedInFloat32 = 1e-3;

// At most this many eigenvalues of a Gram matrix with this diagonal are resolved beside the
// largest.
Index most_resolved(Array diagonal);

struct GramSpectrum {
  Eigenpairs pairs;  // Eigenvalues that are only rounding error are exactly zero.
  double rest;       // The sum of the eigenvalues left out.
};

// Below, `rough` says that the pairs come from float32 products.
struct GramProblem {
  const Design& a;
  bool of_rows;
  Array column_norms;        // Of A.
  Array column_shifts;       // The norms of the constant columns that centring took out of A.
  bool float32;              // Whether float32 accuracy is enough.
  bool rough_norms = false;  // Whether the norms have no more than that.

  Index size() const { return of_rows ? a.rows() : a.cols(); }
  double trace() const { return column_norms.square().sum(); }

  // False if the columns differ so much in size that float32 cannot resolve the k-th eigenvalue.
  bool float32_may_resolve(Index k) const;

  // Whether these eigenvalues are no more than the rounding of the data and of our arithmetic.
  bool are_noise(const Eigenpairs& pairs, Range which, double largest) const;

  // The same of all the eigenvalues after these leading ones. It reads A, which must be dense.
  bool leaves_noise(const Eigenpairs& pairs) const;

  // The sum of the eigenvalues after the given leading ones, unless it would have too few digits.
  std::optional<double> rest_after(const Eigenpairs& pairs, bool rough) const;

  // The same where nothing better is affordable. It keeps its digits beside a few huge columns.
  double rest_by_columns(const Eigenpairs& pairs) const;

  // The first k of the pairs, which `rest` follows.
  GramSpectrum spectrum_of(Eigenpairs pairs, Index k, double rest) const;
};

}  // namespace pyprep
