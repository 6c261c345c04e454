// Affine maps of rows: scaling, projection and linear prediction.
#pragma once

#include <cstdint>
#include <variant>

#include "base/table.h"

namespace pyprep {

// x -> ((x - center) matrix') / divisor * factor + offset. Any part may be absent (null).
// Subtracting first, and dividing, make a column's mean exactly 0 and its range exactly 1.
struct AffineMap {
  Index inputs = 0;
  Index outputs = 0;
  const double* center = nullptr;
  View matrix;  // outputs x inputs
  const double* divisor = nullptr;
  const double* factor = nullptr;
  const double* offset = nullptr;
};

// What is made of the scores that the last map gives. A single score is the logit of the second
// of two classes.
enum class Response { kScores, kProbabilities, kLogProbabilities, kClassIndex };

Index response_width(Response response, Index scores);

// Contiguous rows, of response_width values.
using Output = std::variant<double*, float*, std::int64_t*>;

// Applies the maps in turn, reading x once. The last has a matrix. Throws if x is not finite.
void apply_maps(const Table& x, const std::vector<AffineMap>& maps, Response response, Output out);

}  // namespace pyprep
