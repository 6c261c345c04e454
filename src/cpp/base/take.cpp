#include "base/take.h"

#include <cstring>
#include <stdexcept>

#include "base/parallel.h"
#include "base/simd.h"

namespace pyprep {
namespace {

// Copies runs of `size` bytes from scattered places to consecutive ones.
template <class Size>
void gather(const char* from, Index stride, const std::int64_t* rows, Range range, Size size,
            char* out) {
  constexpr Index kLine = 64;
  // The shorter the runs, the more of them must be on their way.
  const Index span = std::min<Index>(size, 6 * kLine), ahead = 12 + 52 / ceil_div(span + 1, kLine);
  for (Index i = range.begin; i < range.end; ++i) {
    if (i + ahead < range.end) {
      const char* next = from + rows[i + ahead] * stride;
      for (Index byte = 0; byte < span; byte += kLine) simd::prefetch(next + byte);
    }
    std::memcpy(out + i * size, from + rows[i] * stride, size);
  }
}

void gather_any(const char* from, Index stride, const std::int64_t* rows, Range range, Index size,
                char* out) {
  if (size == 8) return gather(from, stride, rows, range, std::integral_constant<Index, 8>{}, out);
  if (size == 4) return gather(from, stride, rows, range, std::integral_constant<Index, 4>{}, out);
  if (size == 1) return gather(from, stride, rows, range, std::integral_constant<Index, 1>{}, out);
  gather(from, stride, rows, range, size, out);
}

}  // namespace

void take_rows(const RawArray& from, const std::int64_t* rows, Index count, char* out) {
  if (std::any_of(rows, rows + count, [&](auto i) { return i < 0 || i >= from.rows; })) {
    throw std::out_of_range("A row index is out of range.");
  }
  const Index size = from.item_size, row_size = size * from.cols;
  if (!from.row_major()) {
    for_ranges(Partition(from.cols, 3 * volume(count)), [&](Range cols) {
      for (Index j = cols.begin; j < cols.end; ++j) {
        gather_any(from.data + j * from.col_stride, from.row_stride, rows, {0, count}, size,
                   out + j * count * size);
      }
    });
    return;
  }
  for_ranges(Partition(count, 4 + 0.2 * volume(row_size)), [&](Range range) {
    if (from.cols == 1 || from.col_stride == size) {
      return gather_any(from.data, from.row_stride, rows, range, row_size, out);
    }
    for (Index i = range.begin; i < range.end; ++i) {
      for (Index j = 0; j < from.cols; ++j) {
        std::memcpy(out + i * row_size + j * size,
                    from.data + rows[i] * from.row_stride + j * from.col_stride, size);
      }
    }
  });
}

void take_runs(const RawArray& from, const std::int64_t* starts, const std::int64_t* ends,
               Index count, char* out) {
  for (Index i = 0; i < count; ++i) {
    if (ends[0] != 0 || ends[i + 1] < ends[i] || starts[i] < 0 ||
        ends[i + 1] - ends[i] > from.rows - starts[i]) {
      throw std::out_of_range("A run of items is out of range.");
    }
  }
  const Index size = from.item_size;
  for_ranges(Partition(count, 20 + 0.2 * volume(ends[count], size) / volume(count + 1)),
             [&](Range runs) {
               for (Index i = runs.begin; i < runs.end; ++i) {
                 simd::prefetch(from.data + starts[std::min(i + 8, count - 1)] * size);
                 std::memcpy(out + ends[i] * size, from.data + starts[i] * size,
                             (ends[i + 1] - ends[i]) * size);
               }
             });
}

}  // namespace pyprep
