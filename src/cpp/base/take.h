// Copying chosen rows of an array of any plain dtype.
#pragma once

#include <cstdint>

#include "base/types.h"

namespace pyprep {

// Items of `item_size` bytes. Strides count bytes.
struct RawArray {
  const char* data;
  Index rows, cols, row_stride, col_stride, item_size;

  // Whether rows are better copied whole than column by column.
  bool row_major() const { return cols == 1 || std::abs(col_stride) <= std::abs(row_stride); }
};

// Writes the listed rows to `out`, which is contiguous and has the layout that the source prefers.
// Throws std::out_of_range for a row that does not exist.
void take_rows(const RawArray& from, const std::int64_t* rows, Index count, char* out);

// For each of `count` runs, copies the items of a contiguous column from starts[i] on to positions
// ends[i] .. ends[i + 1] of `out`. Throws std::out_of_range for a run that does not exist.
void take_runs(const RawArray& from, const std::int64_t* starts, const std::int64_t* ends,
               Index count, char* out);

}  // namespace pyprep
