// The moments of a table and, where that saves reading it twice, its cross-products too.
#pragma once

#include "stats/moments.h"

namespace pyprep {

struct KnownProducts {
  Matrix products;       // Of the standardised columns; or empty.
  bool float32 = false;  // Whether they were multiplied in float32.
};

struct Summary {
  Moments moments;  // With products, the extremes of columns that vary are infinite.
  KnownProducts known;
};

// For a caller that wants `axes` principal axes, or with as many as columns the whole covariance.
// Throws if x is not finite.
Summary summarize(const Table& x, const double* weights, Index axes, bool float32);

}  // namespace pyprep
