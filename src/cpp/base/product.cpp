#include "base/product.h"

#include <cstring>

#include "base/host.h"
#include "base/parallel.h"
#include "base/simd.h"
#include "base/thin_product.h"

namespace pyprep {
namespace {

// Flattening keeps these, and the barrier in simd::prefetch would slow the tiles.
using Eigen::internal::prefetch;
using simd::kWidth;
using simd::Packet;
using simd::unroll;

// Blocking as in Goto and van de Geijn (2008): a panel of b, three packets wide and kDepth long,
// stays in L1 while kBlockRows rows of a stream past it from L2.
constexpr int kPanelPackets = 3;
constexpr int kStrip = simd::kRegisters >= 32 ? 8 : 4;  // Rows of a against a whole panel.
constexpr Index kDepth = kWidth<double> >= 8 ? 160 : 256;
constexpr Index kBlockRows = 96;
constexpr Index kBlockCols = 1008;
constexpr Index kNoDiagonal = std::numeric_limits<Index>::min() / 2;

template <class T>
constexpr Index kPanel = kPanelPackets * kWidth<T>;

template <class T>
using Buffer = Eigen::Matrix<T, Eigen::Dynamic, 1>;

// Rows of the left operand: where they lie, or interleaved in strips, or in whole panels.
template <class T>
struct Left {
  const T* data;
  Index group_stride, row_stride, step;
  bool in_panels = false;
  bool fresh = false;     // Contiguous rows that may not be in cache.
  Index right_ahead = 0;  // If the right operand may not be: how far on to fetch it.

  const T* row(Index i) const {
    if (in_panels) return data + i / kPanel<T> * group_stride + i % kPanel<T>;
    return data + i / kStrip * group_stride + i % kStrip * row_stride;
  }
};

// A result that is overwritten, with the product plus the row that follows b.
template <class T>
struct Assigned : Strided<T> {
  Assigned row_range(Range r) const { return {Strided<T>::row_range(r)}; }
};

// Adds the product of up to Rows rows of a, from `first`, and one panel of b into c.
// The views come by reference: copying one stalls on the last tile's stores, for a tenth of the
// time.
template <int Rows, int kCols, Arithmetic kArithmetic, class Result, class T>
EIGEN_DONT_INLINE PYPREP_FLATTEN void multiply_tile(const Result& c, const Left<T>& a, Index first,
                                                    const Strided<const T>& b) {
  constexpr int kLanes = std::min(kCols, kWidth<T>), kPackets = kCols / kLanes;
  const T* rows[Rows];
  constexpr bool kIntegers = kArithmetic == Arithmetic::kInteger;
  using Sum = std::conditional_t<kIntegers, std::int32_t, T>;
  std::conditional_t<kIntegers, simd::Integers, simd::PacketOf<T, kLanes>> sums[Rows][kPackets] =
      {};
  unroll<Rows>([&](auto i) {
    const Index row = std::min<Index>(i, c.rows - 1);  // Spare rows repeat the last one.
    rows[i] = a.row(first + row);
    for (int j = 0; j < kCols; j += 64 / sizeof *c.data) prefetch(c.row(row) + j);
  });
  const T* right = b.data;
  const Index step = a.step, depth = b.rows, right_step = b.row_stride;
  const auto accumulate = [&](auto&& also) {
    for (Index k = 0, at = 0; k < depth; ++k, at += step, right += right_step) {
      also(k);
      simd::PacketOf<T, kLanes> panel[kPackets];
      unroll<kPackets>([&](auto j) { panel[j] = simd::load<kLanes>(right + j * kLanes); });
      unroll<Rows>([&](auto i) {
        const auto left = simd::broadcast<kLanes>(rows[i][at]);
        unroll<kPackets>([&](auto j) {
          if constexpr (kIntegers) {
            sums[i][j] = simd::add_pair_products(left, panel[j], sums[i][j]);
          } else {
            sums[i][j] = simd::pmadd(left, panel[j], sums[i][j]);
          }
        });
      });
    }
  };
  if (a.fresh) {  // Fetches the next tile's rows at the rate at which these are used.
    const T* next = rows[0] + Rows * a.row_stride;
    const Index stride = a.row_stride;
    accumulate([=](Index k) {
      prefetch(next + static_cast<std::size_t>(k) % (Rows == 6 ? 8 : Rows) * stride + k);
    });
  } else if (const Index ahead = a.right_ahead) {
    accumulate(
        [&](Index) { unroll<kPackets>([&](auto j) { prefetch(right + ahead + j * kLanes); }); });
  } else if (kPackets < kPanelPackets && step > 16) {  // And here those of a later tile.
    const T* next = rows[0] + 16;
    accumulate([=](Index k) { prefetch(next + k * step); });
  } else {
    accumulate([](Index) {});
  }
  constexpr bool kAssigns = std::is_same_v<Result, Assigned<T>>;
  if constexpr (kAssigns) {
    unroll<kPackets>([&](auto j) {
      const auto offset = simd::load<kLanes>(right + j * kLanes);
      unroll<Rows>([&](auto i) { sums[i][j] = simd::padd(sums[i][j], offset); });
    });
    if (c.rows == Rows && c.cols == kCols) {
      return unroll<Rows>([&, out = c](auto i) {
        unroll<kPackets>([&](auto j) { simd::store(out.row(i) + j * kLanes, sums[i][j]); });
      });
    }
  }
  Sum tile[Rows][kCols];
  unroll<Rows>([&](auto i) {
    unroll<kPackets>([&](auto j) { simd::store(&tile[i][j * kLanes], sums[i][j]); });
  });
  for (Index i = 0; i < c.rows; ++i) {
    auto* PYPREP_RESTRICT out = c.row(i);
    if constexpr (kAssigns) {
      std::copy_n(tile[i], c.cols, out);
    } else if (c.cols == kCols) {
      Eigen::Map<Eigen::Array<double, kCols, 1>>{out} +=
          Eigen::Map<const Eigen::Array<Sum, kCols, 1>>(tile[i]).template cast<double>();
    } else {
      for (Index j = 0; j < c.cols; ++j) out[j] += tile[i][j];
    }
  }
}

template <int Rows, int kCols, Arithmetic kArithmetic, class Result, class T>
void multiply_tiles(Result c, const Left<T>& a, Strided<const T> b) {
  Range{0, c.rows}.in_steps(Rows, [&](Range r) {
    multiply_tile<Rows, kCols, kArithmetic>(c.row_range(r), a, r.begin, b);
  });
}

// For c no wider than a panel.
template <class T, Arithmetic kArithmetic = Arithmetic::kFloat, int kMostRows = 8, class Result>
void multiply_panel(Result c, const Left<T>& a, Strided<const T> b) {
  if constexpr (kArithmetic == Arithmetic::kFloat) {
    constexpr int kLeast = simd::kLeastWidth<T>;
    if (c.cols <= kLeast) return multiply_tiles<kMostRows, kLeast, kArithmetic>(c, a, b);
  }
  constexpr int kPairRows = std::min(std::max(kStrip, 6), kMostRows);
  switch (ceil_div(c.cols, kWidth<T>)) {
    case 1: return multiply_tiles<kMostRows, kWidth<T>, kArithmetic>(c, a, b);
    case 2: return multiply_tiles<kPairRows, 2 * kWidth<T>, kArithmetic>(c, a, b);
    default: return multiply_tiles<std::min(kStrip, kMostRows), kPanel<T>, kArithmetic>(c, a, b);
  }
}

// Copies kWidth contiguous columns of m into the rows of a panel, and returns how many rows it did.
template <Index Width, class T>
Index transpose_columns(Strided<const T> m, T* panel) {
  constexpr int kSize = kWidth<T>;
  Index k = 0;
  for (; k + kSize <= m.rows; k += kSize) {
    simd::Square<T> block;
    unroll<kSize>([&](auto u) { block.packet[u] = simd::load(m.col(u) + k); });
    simd::ptranspose(block);
    unroll<kSize>([&](auto u) { simd::store(panel + (k + u) * Width, block.packet[u]); });
  }
  return k;
}

// Copies m into panels of Width columns, `panel_rows` rows apart, and pads the last with zeros.
template <Index Width, class T>
void pack(Strided<const T> m, T* PYPREP_RESTRICT packed, Index panel_rows) {
  const Index whole = m.col_stride == 1 ? m.cols / Width * Width : 0;
  // A few rows at a time: panels lie a power of two apart, and would evict each other.
  Range{0, m.rows}.in_steps(8, [&](Range rows) {
    for (Index j = 0; j < whole; j += Width) {
      for (Index k = rows.begin; k < rows.end; ++k) {
        std::memcpy(packed + j * panel_rows + k * Width, m.row(k) + j, Width * sizeof(T));
      }
    }
  });
  Range{whole, m.cols}.in_steps(Width, [&](Range cols) {
    T* panel = packed + cols.begin * panel_rows;
    if (cols.size() % kWidth<T> != 0 || Width < kWidth<T>) std::fill_n(panel, Width * m.rows, T{0});
    cols.in_steps(kWidth<T>, [&](Range some) {
      T* to = panel + some.begin - cols.begin;
      const auto from = m.col_range(some);
      Index k = 0;
      if (some.size() == kWidth<T> && m.row_stride == 1) k = transpose_columns<Width>(from, to);
      for (; some.size() == kWidth<T> && m.col_stride == 1 && k < m.rows; ++k) {
        simd::store(to + k * Width, simd::load(from.row(k)));
      }
      for (Index j = 0; j < some.size(); ++j) {
        for (Index rest = k; rest < m.rows; ++rest) to[rest * Width + j] = from(rest, j);
      }
    });
  });
}

// Rounds every two rows to 16-bit integers, and stores them in one row of 32-bit words. The result
// is transposed unless `by_rows`, so that both sides run along their contiguous direction.
MatrixOf<float> pair_rows(Strided<const float> m, bool by_rows) {
  // Adding this leaves the nearest integer in the low bits.
  constexpr float kRounder = 3 << 22;
  const auto word = [](float low, float high) {
    using Eigen::numext::bit_cast;
    return bit_cast<float>((bit_cast<std::uint32_t>(low + kRounder) & 0xffff) |
                           bit_cast<std::uint32_t>(high + kRounder) << 16);
  };
  const Index whole = m.rows / 2, count = ceil_div(m.rows, 2);
  MatrixOf<float> pairs(by_rows ? count : m.cols, by_rows ? m.cols : count);
  for (Index line = 0; line < (by_rows ? whole : m.cols); ++line) {
    float* PYPREP_RESTRICT out = &pairs(line, 0);
    if (by_rows) {
      const float *low = m.row(2 * line), *high = m.row(2 * line + 1);
      for (Index j = 0; j < m.cols; ++j) out[j] = word(low[j], high[j]);
    } else {
      const float* column = m.col(line);
      for (Index i = 0; i < whole; ++i) out[i] = word(column[2 * i], column[2 * i + 1]);
    }
  }
  for (Index j = 0; whole < count && j < m.cols; ++j) {
    target(pairs).transposed_if(!by_rows)(whole, j) = word(m(m.rows - 1, j), 0);
  }
  return pairs;
}

// c += a b where c has so few rows that b is not worth packing. The rows of b are contiguous.
template <class T>
void multiply_few_rows(Strided<double> c, Strided<const T> a, Strided<const T> b) {
  constexpr Index kShallow = 32;  // The processor follows only so many lines of b.
  constexpr Index kLanes = kWidth<T>;
  const Index whole = c.cols / kLanes * kLanes;
  T last[2 * kShallow * kLanes];
  Range{0, a.cols}.in_steps(b.row_stride > 256 ? kShallow : 2 * kShallow, [&](Range inner) {
    Left<T> left{a.col(inner.begin), kStrip * a.row_stride, a.row_stride, a.col_stride};
    // Whole rows are followed by the next ones, and pieces of longer lines by the rest of them.
    left.right_ahead = 2 * b.cols > b.row_stride ? inner.size() * b.row_stride : 2 * kPanel<T>;
    const auto multiply = [&](Range cols, Strided<const T> right) {
      if (c.rows > 4) return multiply_panel(c.col_range(cols), left, right);
      multiply_panel<T, Arithmetic::kFloat, 4>(c.col_range(cols), left, right);
    };
    Range{0, whole}.in_steps(kPanel<T>, [&](Range cols) { multiply(cols, b.block(inner, cols)); });
    if (whole == c.cols) return;
    pack<kLanes>(b.block(inner, {whole, c.cols}), last, inner.size());
    multiply({whole, c.cols}, {last, inner.size(), kLanes, kLanes, 1});
  });
}

// Entry (i, j) of c is wanted only if j >= i + diagonal.
template <class T>
void multiply_serial(Strided<double> c, Strided<const T> a, Strided<const T> b, Index diagonal) {
  if (multiply_if_thin(c, a, b)) return;
  const bool by_columns = c.col_stride != 1 && c.cols > 1;
  if (a.row_stride == 1 &&
      (by_columns || runs_along_line<T>(c.cols, std::min(4 * c.rows, a.cols)))) {
    return add_to(c, !by_columns, [&](Strided<double> columns) {
      multiply_few_rows(columns.transposed(), b.transposed(), a.transposed());
    });
  }
  if (by_columns) {
    return add_to(c.transposed(), true, [&](Strided<double> rows) {
      multiply_serial(rows.transposed(), a, b, diagonal);
    });
  }
  // Packing pays when an operand is reused, or when its strides defeat the prefetcher.
  const bool pack_b =
      b.col_stride != 1 || b.cols < simd::padded<T>(c.cols) || b.row_stride > 4 * kPanel<T>;
  const bool pack_a =
      a.col_stride > 64 && (c.cols > 2 * kPanel<T> || (a.col_stride >= 2048 && a.cols > 48));
  // Against a narrow b, reading a takes the time, and goes fastest from end to end.
  const bool streams =
      std::is_same_v<T, double> && a.col_stride == 1 && c.cols <= 2 * kPanel<T> && !pack_b;
  const Index depth = std::min(streams ? 16 * kDepth : kDepth, a.cols);
  Buffer<T> packed_b(pack_b ? depth * round_up(std::min(kBlockCols, c.cols), kPanel<T>) : 0);
  Buffer<T> packed_a(pack_a ? depth * kBlockRows : 0);

  Range{0, c.cols}.in_steps(kBlockCols, [&](Range cols) {
    Range{0, a.cols}.in_steps(ceil_div(a.cols, ceil_div(a.cols, depth)), [&](Range inner) {
      if (pack_b) pack<kPanel<T>>(b.block(inner, cols), packed_b.data(), inner.size());
      Range{0, std::min(c.rows, cols.end - diagonal)}.in_steps(kBlockRows, [&](Range rows) {
        const auto block = a.block(rows, inner);
        Left<T> left{block.data, kStrip * a.row_stride, a.row_stride, a.col_stride};
        if (pack_a) {
          pack<kStrip>(block.transposed(), packed_a.data(), inner.size());
          left = {packed_a.data(), kStrip * inner.size(), 1, kStrip};
        }
        cols.in_steps(kPanel<T>, [&](Range panel) {
          const Range wanted{rows.begin, std::min(rows.end, panel.end - diagonal)};
          if (wanted.size() <= 0) return;
          auto right = b.block(inner, panel);
          if (pack_b) {
            right.data = packed_b.data() + (panel.begin - cols.begin) * inner.size();
            right.row_stride = kPanel<T>;
          }
          left.fresh = a.col_stride == 1 && panel.begin == cols.begin;
          multiply_panel(c.block(wanted, panel), left, right);
        });
      });
    });
  });
}

}  // namespace

template <class T>
void multiply_add(Strided<double> c, Strided<const T> a, Strided<const T> b, Fill fill) {
  const Index m = c.rows, n = c.cols, depth = a.cols;
  if (m == 0 || n == 0 || depth == 0) return;
  const Index diagonal = fill == Fill::kUpper ? 0 : kNoDiagonal;
  const double term_cost = volume(m, n) * kMultiplyCost<T> + volume(m + n) * kReadCost / 2;
  if (term_cost * volume(depth) < 50e3) return multiply_serial(c, a, b, diagonal);

  if (volume(m, n) <= 160 * 160 && depth >= 4 * std::max({m, n, kDepth})) {
    c.eigen() += sum_ranges(Partition(depth, term_cost, volume(m, n), kDepth), [&](Range inner) {
      Matrix part = Matrix::Zero(m, n);
      multiply_serial(target(part), a.col_range(inner), b.row_range(inner), diagonal);
      return part;
    });
    return;
  }
  // Each tile packs its own operands, so it must be large enough to hide that.
  const double row_cost = term_cost * volume(depth) / volume(m);
  const Partition rows(m, row_cost, volume(depth, n) * 0.1, m >= 2 * kBlockRows ? kBlockRows : m);
  const Partition cols(n, term_cost * volume(depth) / volume(n, rows.count()), 0,
                       kPanel<T> * (rows.count() > 1 ? 42 : 8));
  Range{0, depth}.in_steps(16 * kDepth, [&](Range inner) {  // Keeps tasks short.
    parallel_for(rows.count() * cols.count(), [&](Index task) {
      const Range r = rows[task / cols.count()];
      Range s = cols[task % cols.count()];
      s.begin = std::max(s.begin, r.begin + diagonal);
      if (s.size() <= 0) return;
      multiply_serial(c.block(r, s), a.block(r, inner), b.block(inner, s),
                      diagonal + r.begin - s.begin);
    });
  });
}

template void multiply_add(Strided<double>, Strided<const float>, Strided<const float>, Fill);
template void multiply_add(Strided<double>, View, View, Fill);

// The spare rows keep panels from lying a power of two apart.
template <class T, Arithmetic kArithmetic>
PackedRows<T, kArithmetic>::PackedRows(Index capacity, Index width)
    : width_(width),
      panel_rows_(round_up(ceil_div(capacity, kStacked), 4) + 2),
      panels_(allocate<T>(ceil_div(width, kPanel<T>), panel_rows_ * kPanel<T>, "a block of rows")) {
}

template <class T, Arithmetic kArithmetic>
void PackedRows<T, kArithmetic>::set(Index first, Strided<const T> rows) {
  T* const to = panels_.data() + first / kStacked * kPanel<T>;
  if constexpr (kArithmetic == Arithmetic::kFloat) {
    pack<kPanel<T>>(rows, to, panel_rows_);
  } else {
    const bool by_rows = rows.col_stride == 1;
    const MatrixOf<T> pairs = pair_rows(rows, by_rows);
    pack<kPanel<T>>(view(pairs).transposed_if(!by_rows), to, panel_rows_);
  }
}

template <class T, Arithmetic kArithmetic>
void PackedRows<T, kArithmetic>::add_products(Strided<double> c, Index count) const {
  constexpr Index kTileRows = 48, kTileCols = 240;
  static_assert(kTileRows % kPanel<T> == 0 && kTileCols % kPanel<T> == 0);
  const auto add = [&](Range rows, Range cols) {
    Range{0, ceil_div(count, kStacked)}.in_steps(kRun / kStacked, [&](Range inner) {
      const auto start = [&](Index j) { return &panels_(j / kPanel<T>, inner.begin * kPanel<T>); };
      const Left<T> left{start(rows.begin), panels_.cols(), 1, kPanel<T>, /*in_panels=*/true};
      cols.in_steps(kPanel<T>, [&](Range panel) {
        multiply_panel<T, kArithmetic>(
            c.block({rows.begin, std::min(rows.end, panel.end)}, panel), left,
            {start(panel.begin), inner.size(), panel.size(), kPanel<T>, 1});
      });
    });
  };
  std::vector<std::pair<Range, Range>> tiles;
  Range{0, width_}.in_steps(kTileRows, [&](Range rows) {
    Range{rows.begin, width_}.in_steps(kTileCols,
                                       [&](Range cols) { tiles.emplace_back(rows, cols); });
  });
  const double cost = volume(count, width_, width_) / 2 * kMultiplyCost<T> / volume(tiles.size());
  for_ranges(Partition(length(tiles), cost), [&](Range some) {
    for (Index t = some.begin; t < some.end; ++t) add(tiles[t].first, tiles[t].second);
  });
}

template class PackedRows<double, Arithmetic::kFloat>;
template class PackedRows<float, Arithmetic::kFloat>;
template class PackedRows<float, Arithmetic::kInteger>;

template <class T>
PackedFactor<T>::PackedFactor(View b, const Eigen::RowVectorXd& offset)
    : panels_(ceil_div(b.cols, kPanel<T>), (b.rows + 1) * kPanel<T>) {
  Range{0, b.cols}.in_steps(kPanel<T>, [&](Range cols) {
    using Panel = Eigen::Matrix<T, Eigen::Dynamic, kPanel<T>, Eigen::RowMajor>;
    Eigen::Map<Panel> panel(&panels_(cols.begin / kPanel<T>, 0), b.rows + 1, kPanel<T>);
    panel.rightCols(kPanel<T> - cols.size()).setZero();
    panel.leftCols(cols.size()) << b.col_range(cols).eigen().cast<T>(),
        offset.segment(cols.begin, cols.size()).cast<T>();
  });
}

template <class T>
void PackedFactor<T>::assign_product(Strided<T> c, Strided<const T> a) const {
  // Long rows of c are written few at a time, which the processor sees as streams.
  Range{0, c.rows}.in_steps(c.cols > 24 * kPanel<T> ? 8 : 24, [&](Range rows) {
    const Left<T> left{a.row(rows.begin), kStrip * a.row_stride, a.row_stride, a.col_stride};
    Range{0, c.cols}.in_steps(kPanel<T>, [&](Range cols) {
      multiply_panel<T>(Assigned<T>{c.block(rows, cols)}, left,
                        {&panels_(cols.begin / kPanel<T>, 0), a.cols, cols.size(), kPanel<T>, 1});
    });
  });
}

template class PackedFactor<float>;
template class PackedFactor<double>;

template <class T>
RightOperand<T>::RightOperand(View b, Index line) : by_columns_(runs_along_line<T>(b.cols, line)) {
  if (by_columns_) {
    storage_ = b.transposed().eigen().cast<T>();
    return;
  }
  storage_.resize(b.rows, b.cols == 1 ? 1 : simd::padded<T>(b.cols));
  storage_.leftCols(b.cols) = b.eigen().cast<T>();
  storage_.rightCols(storage_.cols() - b.cols).setZero();
}

template class RightOperand<float>;
template class RightOperand<double>;

Matrix multiply(View a, View b) {
  Matrix c = allocate_zeros(a.rows, b.cols, "a matrix product");
  multiply_add(target(c), a, b);
  return c;
}

Matrix gram(View a) {
  Matrix c = allocate_zeros(a.cols, a.cols, "a Gram matrix");
  multiply_add(target(c), a.transposed(), a, Fill::kUpper);
  mirror_upper(c);
  return c;
}

}  // namespace pyprep
