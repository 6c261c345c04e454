// Products with a side too short to repay the tiles of the register kernel.
#pragma once

#include "base/types.h"

namespace pyprep {

// c += a b on one thread, if it is such a product. Returns whether.
template <class T>
bool multiply_if_thin(Strided<double> c, Strided<const T> a, Strided<const T> b);

}  // namespace pyprep
