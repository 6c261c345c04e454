// Products with a side too short to repay the tiles of the register kernel.
#pragma once

#include "base/types.h"

namespace pyprep {

// c += a b on one thread, if it is such a product. Returns whether.
template <class T>
bool multiply_if_thin(Strided<double> c, Strided<const T> a, Strided<const T> b);

// c += a b on one thread, where the rows of a and the few columns of b are contiguous.
// `fresh` says that a may not be in cache.
template <class T>
void multiply_along_rows(Strided<double> c, Strided<const T> a, Strided<const T> b, bool fresh);

}  // namespace pyprep
