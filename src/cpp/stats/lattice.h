// Columns whose values lie on an evenly spaced grid, as do pixels, counts, genotypes and
// indicators, scaled or not. Their cross-products are exact in 16-bit integers, which the processor
// multiplies three times as fast as float64.
#pragma once

#include <optional>

#include "stats/moments.h"

namespace pyprep {

// A quick look at the first rows: whether the table is likely to be of that kind, and large enough
// for it to matter. The moments may be those of a sample.
bool may_lie_on_lattice(const Table& x, const Moments& moments, bool float32);

// The products of the standardised columns, if every value lies on its column's grid to within
// rounding: that of float64, or with `float32` that of a float32 table. The moments are unweighted.
std::optional<Matrix> lattice_products(const Table& x, const Moments& moments, bool float32);

// Nanoseconds on one core that this takes.
double lattice_cost(Index rows, Index cols);

}  // namespace pyprep
