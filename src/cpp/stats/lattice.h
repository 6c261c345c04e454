// Columns whose values lie on an evenly spaced grid, as do pixels, counts, genotypes and
// indicators, scaled or not. Their cross-products are exact in 16-bit integers, which the processor
// multiplies three times as fast as float64.
#pragma once

#include <optional>

#include "base/reader.h"
#include "stats/moments.h"
#include "stats/scatter.h"

namespace pyprep {

// A quick look at the first rows: whether the table is likely to be of that kind, and large enough
// for it to matter. The moments may be those of a sample.
bool may_lie_on_lattice(const Table& x, const Moments& moments, bool float32);

// The products of the standardised columns, if every value lies on its column's grid to within
// rounding: that of float64, or with `float32` that of a float32 table. The moments are unweighted.
std::optional<Matrix> lattice_products(const Table& x, const Moments& moments, bool float32);

// The sums of x less the map's whole shifts, which needs no moments; or nothing, unless every value
// is a whole number and close enough to all the shifts.
std::optional<Scatter> scatter_of_whole_numbers(const Table& x, const ColumnMap& map);

// Nanoseconds on one core that lattice_products takes.
double lattice_cost(Index rows, Index cols);

}  // namespace pyprep
