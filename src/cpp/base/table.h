// Views of the user's X, as it lies in memory.
#pragma once

#include <cstdint>
#include <memory>

#include "base/types.h"

namespace pyprep {

enum class DType {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kFloat16,
  kFloat32,
  kFloat64,
};

template <class T>
inline constexpr DType kFloatType = std::is_same_v<T, float> ? DType::kFloat32 : DType::kFloat64;

// Adjacent columns of one dtype, in native byte order. Strides count bytes and may be zero or
// negative; the data need not be aligned.
struct ColumnGroup {
  const char* data;
  DType dtype;
  Range cols;
  Index row_stride;
  Index col_stride;
};

// A compressed sparse matrix, as `lines` rows (CSR) or columns (CSC) of length `line_length`.
// Indices need not be sorted.
struct Compressed {
  Index lines = 0;
  Index line_length = 0;
  Index stored = 0;
  const void* values = nullptr;
  const void* indices = nullptr;
  const void* starts = nullptr;
  bool float32 = false;
  bool int64 = false;

  // Calls body(values, indices, starts) with typed pointers.
  template <class Body>
  void visit(Body&& body) const {
    const auto with = [&](auto value, auto index) {
      using Position = const decltype(index)*;
      body(static_cast<const decltype(value)*>(values), static_cast<Position>(indices),
           static_cast<Position>(starts));
    };
    if (float32) return int64 ? with(float{}, std::int64_t{}) : with(float{}, std::int32_t{});
    return int64 ? with(double{}, std::int64_t{}) : with(double{}, std::int32_t{});
  }

  double mean_line_size() const { return volume(stored) / volume(std::max<Index>(lines, 1)); }
};

enum class Storage { kDense, kCsr, kCsc };

// A dense table is a list of column groups, so a data frame is one too.
struct Table {
  Index rows = 0;
  Index cols = 0;
  Storage storage = Storage::kDense;
  std::vector<ColumnGroup> groups;
  Compressed compressed;
  std::shared_ptr<const void> owner;  // Set when the core itself made the data.

  static Table of(View m);
  static Table owning(Matrix m, bool transposed = false);

  bool sparse() const { return storage != Storage::kDense; }
  double entries() const { return sparse() ? volume(compressed.stored) : volume(rows, cols); }

  // Whether a dense table is faster to read row by row than column by column.
  bool row_major() const;
  bool all_float32() const;

  // The given columns of a dense table, without a copy.
  Table select(const Indices& columns) const;

  // The group that holds a column.
  std::vector<ColumnGroup>::const_iterator group_of(Index column) const;
};

enum class Missing { kAllow, kRefuse };

// The errors for an X that is not finite.
[[noreturn]] void throw_nan();
[[noreturn]] void throw_infinity();

}  // namespace pyprep
