// The one way to read a dense X: in cache-sized blocks, converted, shifted and scaled.
//
// Only this unit knows dtypes and byte strides, so no kernel is compiled once for each.
#pragma once

#include "base/table.h"

namespace pyprep {

// Elements in a block that is meant to stay in L2.
inline constexpr Index kBlockSize = 24 * 1024;

// x -> (x - shift) * scale + offset, by column and in float64. Empty arrays mean no change.
// Subtracting first keeps every digit of a column with a large mean.
struct ColumnMap {
  Array shift;
  Array scale;
  Array offset;

  bool empty() const { return shift.size() == 0; }
  ColumnMap select(const Indices& columns) const;
};

// Fills `out`, which has one unit stride, from the given block of x.
template <class T>
void copy_block(const Table& x, const ColumnMap& map, Range rows, Range cols, Strided<T> out);

// Fills the contiguous rows of `out` from the listed rows of a dense or CSR x.
template <class T>
void gather_rows(const Table& x, const ColumnMap& map, const Index* rows, Strided<T> out);

// The block as a matrix of T in x's own memory, or a null view if it is not one.
template <class T>
Strided<const T> borrow_block(const Table& x, Range rows, Range cols);

enum class Layout { kAny, kRowMajor, kColMajor };

// Hands out blocks, without a copy where possible. A block lasts until the next read.
template <class T>
class BlockReader {
 public:
  explicit BlockReader(const Table& x, const ColumnMap* map = nullptr,
                       Layout layout = Layout::kAny);

  Strided<const T> read(Range rows, Range cols);
  Strided<T> read_copy(Range rows, Range cols);

 private:
  const Table& x_;
  const ColumnMap& map_;
  Layout layout_;
  bool row_major_;
  Eigen::Matrix<T, Eigen::Dynamic, 1> buffer_;
};

// Throws if a dense or sparse x holds infinity, or a NaN that is refused.
void check_finite(const Table& x, Missing missing);

}  // namespace pyprep
