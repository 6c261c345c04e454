#include "base/reader.h"

#include <cmath>
#include <cstring>

#include "base/parallel.h"
#include "base/simd.h"

namespace pyprep {
namespace {

const ColumnMap kNoMap;

struct Boolean {
  std::uint8_t byte;
  explicit operator double() const { return byte != 0; }
};

template <class S, class Real>
EIGEN_ALWAYS_INLINE Real load(const char* from) {
  S value;
  std::memcpy(static_cast<void*>(&value), from, sizeof value);
  if constexpr (std::is_same_v<S, Eigen::half>) {
    return static_cast<float>(value);
  } else {
    return static_cast<Real>(value);
  }
}

// A map for float32 entries that stay float32, at half the cost of going through float64. What
// rounding takes from the shift moves to the offset, so a large mean still costs no digits.
struct NarrowMap {
  Eigen::ArrayXf shift, scale, offset;

  NarrowMap(const ColumnMap& map, Index first, Index count) {
    const auto wide_shift = map.shift.segment(first, count),
               wide_scale = map.scale.segment(first, count);
    const bool in_range = (wide_shift.abs() + wide_scale.abs()).maxCoeff() < 1e18 &&
                          (wide_scale == 0).select(1, wide_scale.abs()).minCoeff() > 1e-18;
    if (!in_range) return;
    shift = wide_shift.cast<float>();
    scale = wide_scale.cast<float>();
    offset = (map.offset.segment(first, count) + (shift.cast<double>() - wide_shift) * wide_scale)
                 .cast<float>();
  }

  bool empty() const { return shift.size() == 0; }
};

// Converts one run of values. A stride known at compile time lets the loop vectorise.
template <class S, class Real, class T, class Map>
EIGEN_ALWAYS_INLINE void convert_run(const char* PYPREP_RESTRICT from, Index stride, Index count,
                                     T* PYPREP_RESTRICT to, Map map) {
  if (stride == sizeof(S)) {
    for (Index i = 0; i < count; ++i) {
      to[i] = static_cast<T>(map(load<S, Real>(from + i * sizeof(S)), i));
    }
  } else {
    for (Index i = 0; i < count; ++i) {
      to[i] = static_cast<T>(map(load<S, Real>(from + i * stride), i));
    }
  }
}

// `from` points at the block's first entry; `picks`, if given, lists rows relative to it.
template <class S, class T, class Map>
void convert_with(const char* from, const ColumnGroup& group, const Map& map, Index first_col,
                  const Index* picks, Strided<T> out, bool by_rows) {
  using Real = typename decltype(map.shift)::Scalar;
  const Index row_stride = group.row_stride, col_stride = group.col_stride;
  if (!by_rows) {
    for (Index j = 0; j < out.cols; ++j) {
      const Index at = first_col + j;
      const Real shift = map.empty() ? 0 : map.shift[at];
      const Real scale = map.empty() ? 1 : map.scale[at];
      const Real offset = map.empty() ? -Real{0} : map.offset[at];  // Adding -0 changes no bit.
      // The processor does not see the next short run of so many columns coming.
      const Index bytes = row_stride == sizeof(S) && out.cols > 8 ? out.rows * row_stride : 0;
      for (Index byte = 0; bytes <= 2048 && j + 2 < out.cols && byte < bytes; byte += 64) {
        simd::prefetch(from + (j + 2) * col_stride + byte);
      }
      convert_run<S, Real>(from + j * col_stride, row_stride, out.rows, out.col(j),
                           [=](Real x, Index) { return (x - shift) * scale + offset; });
    }
    return;
  }
  const auto each_row = [&](auto apply) {
    constexpr Index kAhead = 4, kLine = 64, kPiece = 1024 / sizeof(S);
    const Index span = std::min<Index>(out.cols * sizeof(S), 8 * kLine);
    for (Index i = 0; i < out.rows; ++i) {
      if (picks && i + kAhead < out.rows && col_stride == sizeof(S)) {
        const char* next = from + picks[i + kAhead] * row_stride;
        for (Index byte = 0; byte < span; byte += kLine) simd::prefetch(next + byte);
      }
      const char* row = from + (picks ? picks[i] : i) * row_stride;
      if (picks || col_stride != sizeof(S)) {
        convert_run<S, Real>(row, col_stride, out.cols, out.row(i), apply);
        continue;
      }
      for (Index j = 0; j < out.cols; j += kPiece) {
        const Index count = std::min(kPiece, out.cols - j);
        simd::prefetch_ahead(row + j * sizeof(S), count * sizeof(S));
        convert_run<S, Real>(row + j * sizeof(S), sizeof(S), count, out.row(i) + j,
                             [=](Real x, Index k) { return apply(x, j + k); });
      }
    }
  };
  if (map.empty()) return each_row([](Real x, Index) { return x; });
  each_row([shift = &map.shift[first_col], scale = &map.scale[first_col],
            offset = &map.offset[first_col]](Real x, Index j) {
    return (x - shift[j]) * scale[j] + offset[j];
  });
}

template <class S, class T>
void convert(const char* from, const ColumnGroup& group, const ColumnMap& map, Index first_col,
             const Index* picks, Strided<T> out, bool by_rows) {
  if constexpr (std::is_same_v<S, float> && std::is_same_v<T, float>) {
    if (!map.empty() && out.rows >= 32) {
      const NarrowMap narrow(map, first_col, out.cols);
      if (!narrow.empty()) return convert_with<S>(from, group, narrow, 0, picks, out, by_rows);
    }
  }
  convert_with<S>(from, group, map, first_col, picks, out, by_rows);
}

template <class T>
auto converter(DType dtype) {
  switch (dtype) {
    case DType::kBool: return convert<Boolean, T>;
    case DType::kInt8: return convert<std::int8_t, T>;
    case DType::kInt16: return convert<std::int16_t, T>;
    case DType::kInt32: return convert<std::int32_t, T>;
    case DType::kInt64: return convert<std::int64_t, T>;
    case DType::kUInt8: return convert<std::uint8_t, T>;
    case DType::kUInt16: return convert<std::uint16_t, T>;
    case DType::kUInt32: return convert<std::uint32_t, T>;
    case DType::kUInt64: return convert<std::uint64_t, T>;
    case DType::kFloat16: return convert<Eigen::half, T>;
    case DType::kFloat32: return convert<float, T>;
    case DType::kFloat64: break;
  }
  return convert<double, T>;
}

template <class T>
void convert_groups(const Table& x, const ColumnMap& map, Index first_row, const Index* picks,
                    Range cols, Strided<T> out) {
  const bool by_rows = picks || (out.col_stride == 1 && (out.cols > 1 || out.row_stride != 1));
  for (auto g = x.group_of(cols.begin); g != x.groups.end() && g->cols.begin < cols.end; ++g) {
    const Index begin = std::max(cols.begin, g->cols.begin), end = std::min(cols.end, g->cols.end);
    const char* from =
        g->data + first_row * g->row_stride + (begin - g->cols.begin) * g->col_stride;
    converter<T>(g->dtype)(from, *g, map, begin, picks,
                           out.col_range({begin - cols.begin, end - cols.begin}), by_rows);
  }
}

template <class T>
void check_run(const T* values, Index count, Missing missing) {
  const Eigen::Map<const Eigen::Array<T, Eigen::Dynamic, 1>> run(values, count);
  if ((run * T{0}).sum() == 0) return;
  if (missing == Missing::kRefuse && run.isNaN().any()) throw_nan();
  if (run.isInf().any()) throw_infinity();
}

}  // namespace

ColumnMap ColumnMap::select(const Indices& columns) const {
  if (empty()) return {};
  return {shift(columns), scale(columns), offset(columns)};
}

template <class T>
void copy_block(const Table& x, const ColumnMap& map, Range rows, Range cols, Strided<T> out) {
  convert_groups(x, map, rows.begin, nullptr, cols, out);
}

template <class T>
void gather_rows(const Table& x, const ColumnMap& map, const Index* rows, Strided<T> out) {
  if (!x.sparse()) return convert_groups(x, map, 0, rows, {0, x.cols}, out);
  const auto mapped = [&](double value, Index j) {
    return static_cast<T>(map.empty() ? value
                                      : (value - map.shift[j]) * map.scale[j] + map.offset[j]);
  };
  std::vector<T> zeros(x.cols);
  for (Index j = 0; j < x.cols; ++j) zeros[j] = mapped(0, j);
  x.compressed.visit([&](auto values, auto indices, auto starts) {
    for (Index i = 0; i < out.rows; ++i) {
      std::copy(zeros.begin(), zeros.end(), out.row(i));
      for (auto e = starts[rows[i]]; e < starts[rows[i] + 1]; ++e) {
        out(i, indices[e]) = mapped(values[e], indices[e]);
      }
    }
  });
}

template <class T>
Strided<const T> borrow_block(const Table& x, Range rows, Range cols) {
  constexpr Index kSize = sizeof(T);
  const ColumnGroup& group = *x.group_of(cols.begin);
  const Index row_stride = x.rows == 1 ? x.cols * kSize : group.row_stride;
  const Index col_stride = group.cols.size() == 1 && row_stride == kSize ? kSize : group.col_stride;
  const bool usable = group.dtype == kFloatType<T> && cols.end <= group.cols.end &&
                      reinterpret_cast<std::uintptr_t>(group.data) % kSize == 0 &&
                      row_stride % kSize == 0 && col_stride % kSize == 0 &&
                      std::min(row_stride, col_stride) == kSize;
  if (!usable) return {};
  const Strided<const T> whole{reinterpret_cast<const T*>(group.data), x.rows, group.cols.size(),
                               row_stride / kSize, col_stride / kSize};
  return whole.block(rows, {cols.begin - group.cols.begin, cols.end - group.cols.begin});
}

template <class T>
BlockReader<T>::BlockReader(const Table& x, const ColumnMap* map, Layout layout)
    : x_(x), map_(map ? *map : kNoMap), layout_(layout) {
  // Runs along very short rows would not vectorise.
  row_major_ = layout == Layout::kAny ? x.row_major() && x.cols >= 8 : layout == Layout::kRowMajor;
}

template <class T>
Strided<const T> BlockReader<T>::read(Range rows, Range cols) {
  if (map_.empty()) {
    const auto block = borrow_block<T>(x_, rows, cols);
    const Index stride = row_major_ ? block.col_stride : block.row_stride;
    if (block.data && (layout_ == Layout::kAny || stride == 1)) return block;
  }
  return read_copy(rows, cols).read_only();
}

template <class T>
Strided<T> BlockReader<T>::read_copy(Range rows, Range cols) {
  const Index lines = row_major_ ? rows.size() : cols.size();
  const Index run = row_major_ ? cols.size() : rows.size();
  // Lines a multiple of 512 bytes apart would compete for the same cache sets.
  const Index stride = run * sizeof(T) % 512 == 0 ? run + Index{64 / sizeof(T)} : run;
  if (buffer_.size() < lines * stride) buffer_.resize(lines * stride);
  const auto out = Strided<T>{buffer_.data(), lines, run, stride, 1}.transposed_if(!row_major_);
  copy_block(x_, map_, rows, cols, out);
  return out;
}

void check_finite(const Table& x, Missing missing) {
  if (x.sparse()) {
    return x.compressed.visit([&](auto values, auto, auto) {
      for_ranges(x.compressed.stored, 0.5,
                 [&](Range r) { check_run(values + r.begin, r.size(), missing); });
    });
  }
  for_ranges(x.rows, 0.5 * volume(x.cols), [&](Range task) {
    BlockReader<double> reader(x);
    task.in_steps(std::max<Index>(16, kBlockSize / x.cols), [&](Range rows) {
      View block = reader.read(rows, {0, x.cols});
      block = block.transposed_if(block.col_stride != 1);
      if (block.row_stride == block.cols) {
        return check_run(block.data, block.rows * block.cols, missing);
      }
      for (Index i = 0; i < block.rows; ++i) check_run(block.row(i), block.cols, missing);
    });
  });
}

#define PYPREP_INSTANTIATE(T)                                                          \
  template void copy_block(const Table&, const ColumnMap&, Range, Range, Strided<T>);  \
  template void gather_rows(const Table&, const ColumnMap&, const Index*, Strided<T>); \
  template Strided<const T> borrow_block(const Table&, Range, Range);                  \
  template class BlockReader<T>;
PYPREP_INSTANTIATE(float)
PYPREP_INSTANTIATE(double)

}  // namespace pyprep
