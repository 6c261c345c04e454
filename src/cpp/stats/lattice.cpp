#include "stats/lattice.h"

#include <atomic>
#include <numeric>

#include "base/parallel.h"
#include "base/product.h"

namespace pyprep {
namespace {

// Into how many steps each column's range is divided. It starts at one, and is refined whenever a
// value falls between two points.
template <class T>
class Grid {
 public:
  explicit Grid(const Moments& moments)
      : moments_(moments),
        steps_(moments.size(), 1),
        lowest_(size()),
        density_(size()),
        middle_(size()),
        floor_(size()),
        excess_(size()) {
    for (Index j = 0; j < size(); ++j) set_steps(j, 1);
  }

  const Indices& steps() const { return steps_; }

  // Refines the grid until it holds the block, or returns false if it cannot.
  template <class S>
  bool admit(Strided<const S> block) {
    measure(block);
    for (Index j = 0; j < size(); ++j) {
      for (Index i = 0; excess_[j] > 0 && i < block.rows; ++i) {
        const Index coarse = steps_[j];
        while (excess(block(i, j), j) > 0) {
          if (steps_[j] + coarse > kLargestInteger) return false;
          set_steps(j, steps_[j] + coarse);
        }
      }
    }
    return true;
  }

 private:
  using Values = Eigen::Array<T, Eigen::Dynamic, 1>;
  static constexpr T kTolerance = 4 * std::numeric_limits<T>::epsilon();

  Index size() const { return length(moments_); }

  void set_steps(Index j, Index steps) {
    const ColumnMoments& m = moments_[j];
    const double density = m.max > m.min ? volume(steps) / (m.max - m.min) : 0;
    steps_[j] = steps;
    lowest_[j] = static_cast<T>(m.min);
    density_[j] = static_cast<T>(density);
    middle_[j] = static_cast<T>((m.mean - m.min) * density);
    floor_[j] = static_cast<T>(2 * m.deviation * density);
  }

  // By how much a value is further from the grid than the rounding of a centred value explains.
  T excess(T value, Index j) const {
    const T position = (value - lowest_[j]) * density_[j];
    return std::abs(position - std::rint(position)) -
           kTolerance * (std::abs(position - middle_[j]) + floor_[j]);
  }

  template <class S>
  void measure(Strided<const S> block) {
    excess_.setZero();
    T* PYPREP_RESTRICT worst = excess_.data();
    for (Index i = 0; block.col_stride == 1 && i < block.rows; ++i) {
      const S* PYPREP_RESTRICT row = block.row(i);
      for (Index j = 0; j < block.cols; ++j) worst[j] = std::max(worst[j], excess(row[j], j));
    }
    for (Index j = 0; block.col_stride != 1 && j < block.cols; ++j) {
      const S* column = block.col(j);
      int off_grid = 0;
      for (Index i = 0; i < block.rows; ++i) off_grid |= excess(column[i], j) > 0;
      worst[j] = static_cast<T>(off_grid);
    }
  }

  const Moments& moments_;
  Indices steps_;
  Values lowest_, density_, middle_, floor_;  // The last two count steps.
  Values excess_;
};

// The steps in each column of the coarsest grid that holds the given rows, or nothing.
// They are read as S, and judged in T.
template <class S, class T>
Indices find_steps(const Table& x, const Moments& moments, Index rows) {
  constexpr double kLargest = std::is_same_v<T, float> ? 1e30 : 1e290;
  const auto in_range = [](const ColumnMoments& m) {
    return m.max == m.min || (m.max - m.min < kLargest && m.max - m.min > 1 / kLargest);
  };
  if (!std::all_of(moments.begin(), moments.end(), in_range)) return {};
  std::atomic<bool> failed{false};
  Indices steps(x.cols, 1);
  const Partition parts(rows, kReadCost * volume(x.cols), 500 * volume(x.cols), 16);
  const auto search = [&](Index part) {
    Grid<T> grid(moments);
    BlockReader<S> reader(x);
    parts[part].in_steps(x.row_major() ? 16 : 256, [&](Range some) {
      if (!failed && !grid.admit(reader.read(some, {0, x.cols}))) failed = true;
    });
    return grid.steps();
  };
  parallel_reduce(parts.count(), search, [&](Index, const Indices& own) {
    for (Index j = 0; j < x.cols && !failed; ++j) {
      steps[j] = std::lcm(steps[j], own[j]);
      if (steps[j] > kLargestInteger) failed = true;
    }
  });
  return failed ? Indices() : steps;
}

Indices find_steps(const Table& x, const Moments& moments, Index rows, bool float32) {
  if (!x.all_float32()) return find_steps<double, double>(x, moments, rows);
  return (float32 ? find_steps<float, float> : find_steps<float, double>)(x, moments, rows);
}

// Whether every value of the block is a whole number within the given bounds.
template <class S>
bool holds_whole_numbers(const Table& x, Range rows, double lowest, double highest) {
  BlockReader<S> reader(x);
  Strided<const S> block = reader.read(rows, {0, x.cols});
  block = block.transposed_if(block.col_stride != 1);
  const S low = static_cast<S>(lowest), high = static_cast<S>(highest);
  std::conditional_t<sizeof(S) == 8, std::int64_t, std::int32_t> wrong = 0;
  for (Index i = 0; i < block.rows; ++i) {
    const S* line = block.row(i);
    for (Index j = 0; j < block.cols; ++j) {
      wrong |= std::rint(std::min(std::max(line[j], low), high)) != line[j];
    }
  }
  return wrong == 0;
}

}  // namespace

bool may_lie_on_lattice(const Table& x, const Moments& moments, bool float32) {
  const bool pays = x.cols >= (float32 ? 192 : 64) && x.rows >= std::max<Index>(x.cols, 2048);
  return kHasIntegerProducts && pays && !x.sparse() && !find_steps(x, moments, 8, float32).empty();
}

std::optional<Matrix> lattice_products(const Table& x, const Moments& moments, bool float32) {
  const Indices steps = find_steps(x, moments, x.rows, float32);
  if (steps.empty()) return std::nullopt;
  // Counted from the point nearest to the mean, so that centring cancels next to nothing.
  ColumnMap map{Array(x.cols), Array(x.cols), Array(x.cols)};
  for (Index j = 0; j < x.cols; ++j) {
    const ColumnMoments& m = moments[j];
    map.shift[j] = m.min;
    map.scale[j] = m.max > m.min ? volume(steps[j]) / (m.max - m.min) : 0;
    map.offset[j] = -std::rint((m.mean - m.min) * map.scale[j]);
  }
  const RowSource<float> source = [&](Range rows, Strided<float> out) {
    copy_block(x, map, rows, {0, x.cols}, out);
  };
  Scatter sums = integer_scatter(x.rows, x.cols, x.row_major(), source);
  standardize(sums, x.rows);
  return std::move(sums.products);
}

std::optional<Scatter> scatter_of_whole_numbers(const Table& x, const ColumnMap& map) {
  struct Unfit : std::exception {};
  const double lowest = map.shift.maxCoeff() - kLargestInteger;
  const double highest = map.shift.minCoeff() + kLargestInteger;
  if (!(lowest <= highest && std::abs(highest) < 1e7)) return std::nullopt;  // Exact in float32.
  const auto holds = x.all_float32() ? holds_whole_numbers<float> : holds_whole_numbers<double>;
  if (!holds(x, {0, 8}, lowest, highest)) return std::nullopt;
  const RowSource<float> source = [&](Range rows, Strided<float> out) {
    copy_block(x, map, rows, {0, x.cols}, out);
    if (!holds(x, rows, lowest, highest)) throw Unfit();
  };
  try {
    return integer_scatter(x.rows, x.cols, x.row_major(), source);
  } catch (const Unfit&) {
    return std::nullopt;
  }
}

double lattice_cost(Index rows, Index cols) {
  return 0.65 * scatter_cost(rows, cols, true) + volume(rows, cols) * kReadCost;
}

}  // namespace pyprep
