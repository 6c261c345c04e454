// Each column is summed about a guessed origin. The sums then show whether the guess cost digits,
// or whether the squares left the range of float64; only such a column is read again.
#include "stats/moments.h"

#include <cmath>
#include <numeric>

#include "base/parallel.h"
#include "base/product.h"
#include "base/reader.h"
#include "base/simd.h"
#include "base/sparse.h"

namespace pyprep {
namespace {

constexpr int kMostAttempts = 6;

// A value x enters the sums as x * unit - origin. The unit is a power of two.
struct Guess {
  double origin = 0;
  double unit = 1;
};

struct Sums {
  double count = 0, weight = 0, first = 0, second = 0;
  double min = kInfinity, max = -kInfinity;  // Of x * unit.

  void operator+=(const Sums& other) {
    count += other.count;
    weight += other.weight;
    first += other.first;
    second += other.second;
    min = std::min(min, other.min);
    max = std::max(max, other.max);
  }
};

// A row of zero weight has no say, except that infinity is refused there too.
inline double silenced(double value, double weight) {
  const bool heard = (weight > 0) | (std::abs(value) == kInfinity);
  return heard ? value : std::numeric_limits<double>::quiet_NaN();
}

// Turns the sums over `rows` rows into moments. Returns false, with a better guess, if they
// should be taken again.
bool settle(const Sums& sums, Index rows, Guess& guess, ColumnMoments& out) {
  if (guess.unit == 1) {
    out.min = sums.min;
    out.max = sums.max;
  }
  out.weight = sums.weight;
  out.missing = volume(rows) - sums.count;
  if (out.min == -kInfinity || out.max == kInfinity) throw_infinity();
  if (sums.weight == 0) return true;
  if (out.min == out.max) {
    out.mean = out.min;
    return true;
  }
  const double range = sums.max - sums.min;
  if (guess.unit == 1 && !(range > 1e-120 && range < 1e120 && std::isfinite(sums.second))) {
    guess.unit = inverse_unit(std::max(-out.min, out.max));
    guess.origin = out.min * guess.unit;
    return false;
  }
  const double step = sums.first / sums.weight, mean_square = sums.second / sums.weight;
  const double variance = std::max(mean_square - step * step, 0.0);
  out.set_mean(guess.origin / guess.unit, step / guess.unit);
  if (!std::isfinite(out.mean)) out.set_mean((guess.origin + step) / guess.unit, 0);
  out.deviation = std::sqrt(variance) / guess.unit;
  if (variance * 64 >= mean_square || guess.origin + step == guess.origin) return true;
  guess.origin += step;
  return false;
}

enum class Values { kWhole, kWithGaps, kWeighted };  // Weighted ones may have gaps too.

// Running sums for `cols` columns, each spread over `fold` lanes so that narrow tables and single
// columns fill the vector registers too.
class Lanes {
 public:
  Lanes(Index cols, Index fold) : cols_(cols), fold_(fold), lanes_(7, cols * fold) {}

  void reset(const Guess* guesses) {
    lanes_.topRows(4).setZero();
    lanes_.row(4).setConstant(kInfinity);
    lanes_.row(5).setConstant(-kInfinity);
    for (Index f = 0; f < fold_; ++f) {
      for (Index j = 0; j < cols_; ++j) lanes_(6, f * cols_ + j) = guesses[j].origin;
    }
  }

  // The block's rows are contiguous. Weights rule out folding.
  template <Values kValues, class T>
  void add(Strided<const T> block, const double* weights) {
    if (weights || block.row_stride != cols_) return add_rows<kValues>(block, weights);
    const Index width = cols_ * fold_, whole = block.rows / fold_;
    add_rows<kValues, T>({block.data, whole, width, width, 1}, nullptr);
    add_rows<kValues, T>({block.data + whole * width, 1, block.rows % fold_ * cols_, 0, 1},
                         nullptr);
  }

  bool has_nan() const { return std::isnan(lanes_.row(3).sum()); }

  Sums column(Index j, bool weighted) const {
    Sums sums;
    for (Index l = j; l < lanes_.cols(); l += cols_) {
      sums += {lanes_(0, l), lanes_(weighted, l), lanes_(2, l),
               lanes_(3, l), lanes_(4, l),        lanes_(5, l)};
    }
    return sums;
  }

 private:
  template <Values kValues, class T>
  void add_rows(Strided<const T> block, const double* weights) {
    const auto strip = [&](auto height, Index i) {
      add_strip<decltype(height)::value, kValues>(block.row(i), block.row_stride, block.cols,
                                                  weights ? weights + i : nullptr, &lanes_(0, 0),
                                                  &lanes_(1, 0), &lanes_(2, 0), &lanes_(3, 0),
                                                  &lanes_(4, 0), &lanes_(5, 0), &lanes_(6, 0));
    };
    Index i = 0;
    for (; i + 8 <= block.rows; i += 8) {
      if (block.row_stride * sizeof(T) <= 2048) {
        simd::prefetch_ahead(block.row(i + 8), 8 * block.row_stride);
      }
      strip(std::integral_constant<int, 8>{}, i);
    }
    for (; i < block.rows; ++i) strip(std::integral_constant<int, 1>{}, i);
  }

  template <int Height, Values kValues, class T>
  static EIGEN_DONT_INLINE void add_strip(
      const T* PYPREP_RESTRICT x, Index stride, Index width, const double* PYPREP_RESTRICT weights,
      double* PYPREP_RESTRICT count, double* PYPREP_RESTRICT weight, double* PYPREP_RESTRICT first,
      double* PYPREP_RESTRICT second, double* PYPREP_RESTRICT min, double* PYPREP_RESTRICT max,
      const double* PYPREP_RESTRICT origin) {
    constexpr bool kWeighted = kValues == Values::kWeighted, kWhole = kValues == Values::kWhole;
    double row_weights[Height] = {};
    if constexpr (kWeighted) std::copy_n(weights, Height, row_weights);
    for (Index j = 0; j < width; ++j) {
      double n = 0, w = 0, s1 = 0, s2 = 0, low = min[j], high = max[j];
      simd::unroll<Height>([&](auto i) {
        double value = x[i * stride + j];
        n += kWhole || value == value ? 1.0 : 0.0;
        if constexpr (kWeighted) value = silenced(value, row_weights[i]);
        const double shifted = value - origin[j];
        const bool present = kWhole || value == value;
        const double d = present ? shifted : 0.0;
        const double weighted = kWeighted ? d * row_weights[i] : d;
        if constexpr (kWeighted) w += present ? row_weights[i] : 0.0;
        s1 += weighted;
        s2 += weighted * d;
        low = value < low ? value : low;
        high = value > high ? value : high;
      });
      count[j] += n;
      if constexpr (kWeighted) weight[j] += w;
      first[j] += s1;
      second[j] += s2;
      min[j] = low;
      max[j] = high;
    }
  }

  Index cols_, fold_;
  Matrix lanes_;  // Rows: count, weight, first, second, min, max, origin.
};

// Starts the lanes afresh. Skipping NaN would double the time, so it waits until one is met.
template <class T>
void sum_blocks(Lanes& lanes, const Guess* guesses, BlockReader<T>& reader, Range rows, Range cols,
                const double* weights) {
  const Index step = round_up(kBlockSize / 4 / cols.size() + 1, 32);
  const auto sum = [&](auto values) {
    lanes.reset(guesses);
    for (Index i = rows.begin; i < rows.end; i += step) {
      auto block = reader.read({i, std::min(i + step, rows.end)}, cols);
      if (cols.size() == 1) block.col_stride = 1;
      lanes.add<values()>(block, weights ? weights + i : nullptr);
      if (values() == Values::kWhole && lanes.has_nan()) return false;
    }
    return true;
  };
  if (weights) {
    sum(std::integral_constant<Values, Values::kWeighted>{});
  } else if (!sum(std::integral_constant<Values, Values::kWhole>{})) {
    sum(std::integral_constant<Values, Values::kWithGaps>{});
  }
}

constexpr Index kColumnFold = 16;

// Enough rows to fill whole registers, and no more: long strips are fetched in bursts.
Index fold_for(Index width) {
  if (width == 1) return kColumnFold;
  constexpr Index kLanes = simd::kWidth<float>;
  const Index most = width < 32 ? 8 : width < 64 ? 4 : 1;
  return std::min(most, round_up(ceil_div(32, width), kLanes / std::gcd(kLanes, width)));
}

void reread_column(const Table& x, const double* weights, Range rows, Index j, Guess guess,
                   ColumnMoments& out) {
  const Table column = x.select({j});
  Lanes lanes(1, weights ? 1 : kColumnFold);
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    const ColumnMap map{Array::Zero(1), Array::Constant(1, guess.unit), Array::Zero(1)};
    BlockReader<double> reader(column, &map, Layout::kColMajor);
    sum_blocks(lanes, &guess, reader, rows, {0, 1}, weights);
    if (settle(lanes.column(0, weights), rows.size(), guess, out)) return;
  }
}

template <class T>
Moments block_moments(const Table& x, const double* weights, Range rows, Range cols,
                      bool by_columns) {
  BlockReader<T> reader(x, nullptr, by_columns ? Layout::kColMajor : Layout::kRowMajor);
  std::vector<Guess> guesses(cols.size());
  const auto head = reader.read({rows.begin, std::min(rows.begin + 4, rows.end)}, cols);
  for (Index i = head.rows - 1; i >= 0; --i) {
    if (weights && weights[rows.begin + i] == 0) continue;
    for (Index j = 0; j < head.cols; ++j) {
      if (std::isfinite(head(i, j))) guesses[j].origin = head(i, j);
    }
  }
  const Index width = by_columns ? 1 : cols.size();
  Lanes lanes(width, weights ? 1 : fold_for(width));
  Moments moments(cols.size());
  cols.in_steps(width, [&](Range some) {
    sum_blocks(lanes, &guesses[some.begin - cols.begin], reader, rows, some, weights);
    for (Index j = some.begin; j < some.end; ++j) {
      const Index at = j - cols.begin;
      if (!settle(lanes.column(j - some.begin, weights), rows.size(), guesses[at], moments[at])) {
        reread_column(x, weights, rows, j, guesses[at], moments[at]);
      }
    }
  });
  return moments;
}

Moments dense_moments(const Table& x, const double* weights) {
  // Short tasks bound the length of each running sum, and so its rounding error.
  constexpr Index kMostRows = 1 << 15, kMostCols = 1024;
  const bool by_columns = !x.row_major() && !weights && x.rows >= 128;
  Index col_step = ceil_div(x.cols, ceil_div(x.cols, kMostCols));
  if (by_columns) col_step = Partition(x.cols, kReadCost * volume(x.rows))[0].size();
  if (!by_columns && !x.row_major()) col_step = std::min<Index>(col_step, x.rows < 128 ? 256 : 16);
  const Index col_tasks = ceil_div(x.cols, col_step);
  const Partition by_cost(x.rows, kReadCost * volume(col_step), 40 * volume(col_step), 256);
  const bool split_rows = !by_columns && col_tasks < 16;
  const Index row_step = std::min(kMostRows, split_rows ? by_cost[0].size() : x.rows);
  const bool float32 = x.all_float32();

  Moments total(x.cols);
  parallel_reduce(
      ceil_div(x.rows, row_step) * col_tasks,
      [&](Index task) {
        const Index i = task / col_tasks * row_step, j = task % col_tasks * col_step;
        const Range rows{i, std::min(i + row_step, x.rows)},
            cols{j, std::min(j + col_step, x.cols)};
        return (float32 ? block_moments<float> : block_moments<double>)(x, weights, rows, cols,
                                                                        by_columns);
      },
      [&](Index task, const Moments& part) {
        for (Index j = 0; j < length(part); ++j) {
          total[task % col_tasks * col_step + j].merge(part[j]);
        }
      });
  return total;
}

// The sums over a sparse table's stored entries, and how much of each column those cover.
struct StoredSums {
  struct alignas(64) Column {
    Sums sums;
    double nan_count = 0, nan_weight = 0;
  };
  std::vector<Column> columns;

  static EIGEN_ALWAYS_INLINE void add(Column& column, double value, double weight, double origin) {
    if (std::isnan(value)) {
      column.nan_count += 1;
      column.nan_weight += weight;
    } else if (std::isnan(silenced(value, weight))) {
      column.sums.count += 1;
    } else {
      const double d = value - origin;
      column.sums += {1, weight, weight * d, weight * d * d, value, value};
    }
  }

  void operator+=(const StoredSums& other) {
    for (Index j = 0; j < length(columns); ++j) {
      columns[j].sums += other.columns[j].sums;
      columns[j].nan_count += other.columns[j].nan_count;
      columns[j].nan_weight += other.columns[j].nan_weight;
    }
  }
};

// No guesses means an origin of zero throughout.
StoredSums stored_sums(const Table& x, const double* weights, const Guess* guesses) {
  const Compressed& m = x.compressed;
  const bool csr = x.storage == Storage::kCsr;
  const auto add_lines = [&](StoredSums& out, Range lines) {
    m.visit([&](auto values, auto indices, auto starts) {
      for (Index line = lines.begin; line < lines.end; ++line) {
        const auto add = [&](StoredSums::Column& column, Index e, Index i, Index j) {
          const Guess guess = guesses ? guesses[j] : Guess{};
          StoredSums::add(column, values[e] * guess.unit, weights ? weights[i] : 1.0, guess.origin);
        };
        const Index begin = starts[line], end = starts[line + 1];
        if (csr) {
          for (Index e = begin; e < end; ++e) {
            simd::prefetch(&out.columns[indices[std::min(e + 16, m.stored - 1)]]);
            add(out.columns[indices[e]], e, line, indices[e]);
          }
        } else {
          StoredSums::Column column;  // Stays in registers.
          for (Index e = begin; e < end; ++e) add(column, e, indices[e], line);
          out.columns[line] = column;
        }
      }
    });
  };
  const double line_cost = 2 + 4 * m.mean_line_size();
  if (csr) {
    return sum_ranges(line_ranges(m, line_cost, 20 * volume(x.cols)), [&](Range lines) {
      StoredSums part{std::vector<StoredSums::Column>(x.cols)};
      add_lines(part, lines);
      return part;
    });
  }
  StoredSums all{std::vector<StoredSums::Column>(x.cols)};
  for_ranges(line_ranges(m, line_cost), [&](Range lines) { add_lines(all, lines); });
  return all;
}

Moments sparse_moments(const Table& x, const double* weights) {
  const double total = weights ? std::accumulate(weights, weights + x.rows, 0.0) : volume(x.rows);
  double least_weight = weights ? kInfinity : 1;
  for (Index i = 0; weights && i < x.rows; ++i) {
    if (weights[i] > 0) least_weight = std::min(least_weight, weights[i]);
  }
  Moments moments(x.cols);
  std::vector<Guess> guesses(x.cols);
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    const StoredSums stored = stored_sums(x, weights, attempt == 0 ? nullptr : guesses.data());
    const Index unsettled = sum_ranges(Partition(x.cols, 20), [&](Range cols) {
      Index count = 0;
      for (Index j = cols.begin; j < cols.end; ++j) {
        auto [sums, nan_count, nan_weight] = stored.columns[j];
        const double zeros = volume(x.rows) - sums.count - nan_count, d = -guesses[j].origin;
        // What the subtraction leaves may be rounding, when only weightless rows hold zeros.
        const double weight = total - nan_weight - sums.weight;
        if (zeros > 0 && weight > least_weight / 2) {
          sums += {0, weight, weight * d, weight * d * d, 0, 0};
        }
        sums.count += zeros;
        if (nan_count == 0) sums.weight = total;
        count += !settle(sums, x.rows, guesses[j], moments[j]);
      }
      return count;
    });
    if (unsettled == 0) break;
  }
  return moments;
}

}  // namespace

void ColumnMoments::merge(const ColumnMoments& other) {
  min = std::min(min, other.min);
  max = std::max(max, other.max);
  missing += other.missing;
  if (other.weight == 0) return;
  if (weight == 0) {
    weight = other.weight;
    mean = other.mean;
    mean_low = other.mean_low;
    deviation = other.deviation;
    return;
  }
  const double total = weight + other.weight, own = weight / total, their = other.weight / total;
  // Halves, because the difference of two finite numbers can overflow.
  const double half_gap = (other.mean / 2 - mean / 2) + (other.mean_low - mean_low) / 2;
  const double unit = std::max({deviation, other.deviation, std::abs(half_gap)});
  if (unit > 0) {
    const double a = deviation / unit, b = other.deviation / unit, gap = 2 * (half_gap / unit);
    deviation = unit * std::sqrt(own * a * a + their * b * b + own * their * gap * gap);
  }
  if (own >= their) {
    set_mean(mean, mean_low + 2 * their * half_gap);
  } else {
    set_mean(other.mean, other.mean_low - 2 * own * half_gap);
  }
  weight = total;
}

Moments column_moments(const Table& x, const double* weights, Missing missing) {
  if (x.rows == 0 || x.cols == 0) return Moments(x.cols);
  Moments moments = x.sparse() ? sparse_moments(x, weights) : dense_moments(x, weights);
  const auto has_nan = [](const ColumnMoments& m) { return m.missing > 0; };
  if (missing == Missing::kRefuse && std::any_of(moments.begin(), moments.end(), has_nan)) {
    throw_nan();
  }
  return moments;
}

Indices nonzero_columns(const Moments& moments) {
  Indices columns(moments.size());
  Index count = 0;
  for (Index j = 0; j < length(moments); ++j) {
    columns[count] = j;
    count += std::abs(moments[j].mean) + moments[j].deviation != 0;
  }
  columns.resize(count);
  return columns;
}

}  // namespace pyprep
