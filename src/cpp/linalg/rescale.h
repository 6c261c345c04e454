// Scaling by column or by row.
//
// For a dense x, `out` has its shape and one unit stride. For a sparse x, it is one row with an
// entry per stored value. Either may be x's own memory, which an error then leaves untouched.
#pragma once

#include "linalg/affine.h"

namespace pyprep {

struct Bounds {
  double low = -kInfinity;
  double high = kInfinity;
};

// Applies a map without a matrix, then clips. NaN passes through and infinity throws. A sparse x
// takes only the divisor and the factor.
template <class T>
void rescale_columns(const Table& x, const AffineMap& map, Bounds clip, Strided<T> out);

enum class Norm { kL1, kL2, kMax };

// Divides each row of a dense or CSR x by its norm, and returns the norms, with 1 in place of 0.
template <class T>
Array normalize_rows(const Table& x, Norm norm, Strided<T> out);

}  // namespace pyprep
