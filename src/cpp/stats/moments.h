// Column means, spreads and extremes, in one pass and in a form that merges.
#pragma once

#include <cmath>

#include "base/table.h"

namespace pyprep {

// The summary of one column, with NaN left out.
//
// The mean is the unevaluated sum mean + mean_low, since a merge subtracts means and a single
// float64 near 1.7e9 is only good to 1e-7. The spread is a standard deviation (ddof 0), since
// the variance of values near 1e200 overflows.
struct ColumnMoments {
  double weight = 0;
  double mean = 0;
  double mean_low = 0;
  double deviation = 0;
  double min = kInfinity;
  double max = -kInfinity;
  double missing = 0;  // The number of NaN.

  // To a + b, by Knuth's exact sum.
  void set_mean(double a, double b) {
    mean = a + b;
    const double b_rounded = mean - a;
    mean_low = (a - (mean - b_rounded)) + (b - b_rounded);
  }

  // Chan, Golub and LeVeque (1979).
  void merge(const ColumnMoments& other);
};

using Moments = std::vector<ColumnMoments>;

// `weights` is null, or has one non-negative entry per row. Rows of zero weight count only
// towards `missing`. Throws if x holds infinity, or a NaN that is refused.
Moments column_moments(const Table& x, const double* weights, Missing missing);

// A power of two near 1 / x, so that scaling by it is exact.
inline double inverse_unit(double x) {
  return x > 0 ? std::ldexp(1.0, -std::clamp(std::ilogb(x), -1000, 1000)) : 1;
}

// The columns that are not zero in every row that has weight.
Indices nonzero_columns(const Moments& moments);

}  // namespace pyprep
