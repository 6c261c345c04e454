// Sums of outer products over rows that are produced a block at a time.
#pragma once

#include <functional>

#include "base/types.h"

namespace pyprep {

// Writes the given rows into `out`. Called from many threads at once.
template <class T>
using RowSource = std::function<void(Range rows, Strided<T> out)>;

// The sum of r r' over `count` rows r of length `width`. Products are taken in T and summed in
// float64. The source is handed contiguous rows if `row_major`, and contiguous columns otherwise.
template <class T>
Matrix scatter_matrix(Index count, Index width, bool row_major, const RowSource<T>& source);

// Its cost in nanoseconds on one core.
double scatter_cost(Index count, Index width, bool float32);

}  // namespace pyprep
