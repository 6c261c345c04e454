// Columns whose mean and deviation describe extreme rows, and not the others: a code such as
// 999999999 for "unknown", or a very heavy tail.
#pragma once

#include "stats/moments.h"

namespace pyprep {

// Gives each such column the centre and the typical deviation of the other rows instead, and
// returns whether there was one.
bool describe_bulk(const Table& x, Moments& moments);

}  // namespace pyprep
