// Principal axes and covariance of a table.
#pragma once

#include "linalg/gram_spectrum.h"

namespace pyprep {

// A table with what is already known of it, under the same weights.
struct Sample {
  Table x;
  Moments moments;
  const double* weights = nullptr;
  bool center = true;
  KnownProducts known = {};

  Design design(const Array& scale) const {
    Design a = Design::standardized(x, moments, center, scale, weights);
    a.use_summary(moments, known);
    return a;
  }
};

// The eigenproblem on the shorter side of `a`, which is a design of the sample.
GramProblem gram_problem(const Sample& sample, const Design& a, bool float32);

struct PcaOptions {
  Index n_components = 0;  // At most the number of columns.
  double fraction = 0;     // If above zero, the share of variance that chooses n_components.
  Array column_scale;      // Multiplies the columns first, as a scaler would. May be empty.
  bool float32 = false;    // Whether float32 accuracy is enough.
  SpectrumMethod method = SpectrumMethod::kAuto;
};

// Norms and not variances, which overflow sooner.
struct PcaResult {
  Matrix components;  // One row each, with its largest entry positive.
  Vector singular_values;
  double total_norm;  // Frobenius norm of the centred table.
  double rest_norm;   // That of the part which the components leave out.
};

PcaResult principal_axes(const Sample& sample, const PcaOptions& options);

// The weighted sum of centred cross-products, divided by `divisor`.
Matrix covariance(const Sample& sample, double divisor);

// At most min(rows, cols) rows R such that R'R is the sum of centred cross-products. Unlike that
// sum, it keeps directions of very small variance, so such factors can be stacked and factored
// again without loss.
Matrix scatter_factor(const Sample& sample);

}  // namespace pyprep
