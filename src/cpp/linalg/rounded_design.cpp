#include "linalg/rounded_design.h"

#include "base/host.h"
#include "base/parallel.h"
#include "base/simd.h"
#include "base/transpose.h"

namespace pyprep {
namespace {

using simd::unroll;
using Floats = Eigen::ArrayXf;

constexpr int kLines = 8, kLanes = simd::kWidth<float>;

// out = levels x
template <class Level>
PYPREP_FLATTEN void write_dots(Strided<const Level> levels, const float* x, float* out) {
  for (Index i = 0; i < levels.rows; i += kLines) {
    simd::Packet<float> sums[kLines] = {};
    for (Index j = 0; j < levels.cols; j += kLanes) {
      const auto right = simd::load(x + j);
      unroll<kLines>([&](auto k) {
        sums[k] = simd::pmadd(simd::load_integers(levels.row(i + k) + j), right, sums[k]);
      });
      simd::prefetch_ahead(levels.row(i + kLines) + j * kLines, kLines * kLanes);
    }
    unroll<kLines>([&](auto k) { out[i + k] = simd::predux(sums[k]); });
  }
}

// out += levels' x
template <class Level>
PYPREP_FLATTEN void add_multiples(Strided<const Level> levels, const float* x, float* out) {
  for (Index i = 0; i < levels.rows; i += kLines) {
    simd::Packet<float> factors[kLines];
    unroll<kLines>([&](auto k) { factors[k] = simd::broadcast(x[i + k]); });
    for (Index j = 0; j < levels.cols; j += kLanes) {
      auto sum = simd::load(out + j);
      unroll<kLines>([&](auto k) {
        sum = simd::pmadd(simd::load_integers(levels.row(i + k) + j), factors[k], sum);
      });
      simd::store(out + j, sum);
    }
  }
}

// Writes the values in a unit that suits float32, which it returns, and zeros after them.
template <class Values>
double narrow(const Values& values, Floats& out) {
  const double unit = std::max(values.abs().maxCoeff(), 1e-300);
  // Adding and taking away a small number leaves no denormal ones.
  out.head(values.size()) = ((values * (1 / unit) + 1e-10) - 1e-10).template cast<float>();
  out.tail(out.size() - values.size()).setZero();
  return unit;
}

template <class Level>
constexpr int kMiddle = 1 << (8 * sizeof(Level) - 1);

// `values` count from zero, and are half a level too high, so that truncating rounds them.
template <class Level>
void write_levels(const float* PYPREP_RESTRICT values, Index count, Level* PYPREP_RESTRICT out) {
  constexpr float kTop = 2 * kMiddle<Level> - 1;
  for (Index j = 0; j < count; ++j) {
    const float low = values[j] > 0 ? values[j] : 0;
    out[j] = static_cast<Level>(static_cast<int>(low < kTop ? low : kTop) - kMiddle<Level>);
  }
}

}  // namespace

RoundedDesign::RoundedDesign(const Design& a, const Moments& moments)
    : rows_(a.rows()), cols_(a.cols()), step_(cols_), middle_(cols_) {
  width_for(a.table().entries()) == 1 ? fill<std::int8_t>(a, moments)
                                      : fill<std::int16_t>(a, moments);
}

template <class Level>
void RoundedDesign::fill(const Design& a, const Moments& moments) {
  constexpr double kSteps = 2 * kMiddle<Level> - 1;
  const ColumnMap& own = a.map();
  ColumnMap to_levels{Array(cols_), Array(cols_), Array::Constant(cols_, 0.5)};
  for (Index j = 0; j < cols_; ++j) {
    const ColumnMoments& m = moments[j];
    // Zero is a level, or its error would be the same in most rows of many tables.
    const bool spans_zero = m.min < 0 && m.max > 0;
    const double step = m.max / (kSteps - spans_zero) - m.min / (kSteps - spans_zero);
    const double least = spans_zero && step > 0 ? step * std::floor(m.min / step) : m.min;
    to_levels.shift[j] = least;
    to_levels.scale[j] = step > 1e-300 ? 1 / step : 0;
    step_[j] = step * own.scale[j];
    middle_[j] = (least - own.shift[j]) * own.scale[j] + own.offset[j] + kMiddle<Level> * step_[j];
  }
  auto levels = allocate<Level>(round_up(rows_, kLines), round_up(cols_, 16), "a copy of X");
  levels.bottomRows(levels.rows() - rows_).setZero();
  const bool by_rows = a.table().row_major();
  const Index block_rows = by_rows ? 32 : 256, block_cols = by_rows ? cols_ : 64;
  for_ranges(Partition(rows_, volume(cols_), 0, block_rows), [&](Range task) {
    BlockReader<float> reader(a.table(), &to_levels,
                              by_rows ? Layout::kRowMajor : Layout::kColMajor);
    MatrixOf<float> turned(by_rows ? 0 : block_rows, block_cols);
    task.in_steps(block_rows, [&](Range rows) {
      levels.middleRows(rows.begin, rows.size()).rightCols(levels.cols() - cols_).setZero();
      Range{0, cols_}.in_steps(block_cols, [&](Range cols) {
        const auto block = reader.read(rows, cols);
        if (!by_rows) copy_transposed(block.transposed(), target(turned));
        for (Index i = 0; i < block.rows; ++i) {
          write_levels(by_rows ? block.row(i) : &turned(i, 0), block.cols,
                       &levels(rows.begin + i, cols.begin));
        }
      });
    });
  });
  levels_ = std::move(levels);
}

Design::RoundTrip RoundedDesign::round_trip(View v, Index sum_count,
                                            const Design::Link& link) const {
  const Array weights = v.eigen().col(0);
  const double constant = (weights * middle_).sum();
  Floats factors(round_up(cols_, 16));
  const double unit = narrow(weights * step_, factors);
  const Index step = std::clamp<Index>((1 << 18) / cols_ / 32 * 32, 32, 256);
  const Partition parts(rows_, round_trip_cost() / volume(rows_), volume(cols_), step);
  const auto run = [&](const auto& levels, Range task) {
    Design::RoundTrip part{Matrix::Zero(cols_, 1), Vector::Zero(sum_count), Vector::Zero(1)};
    Floats of_rows(step), of_cols(factors.size());
    Matrix buffer(step, 1);
    task.in_steps(step, [&](Range rows) {
      const auto tile = view(levels).row_range({rows.begin, round_up(rows.end, kLines)});
      auto block = rows_of(buffer, {0, rows.size()});
      write_dots(tile, factors.data(), of_rows.data());
      flat(block) = of_rows.head(rows.size()).cast<double>() * unit + constant;
      link(rows, block, part.sums);
      part.sent[0] += flat(block).sum();
      const double own = narrow(flat(block), of_rows);
      of_cols.setZero();
      add_multiples(tile, of_rows.data(), of_cols.data());
      flat(part.product) += of_cols.head(cols_).cast<double>() * own;
    });
    return part;
  };
  auto total = sum_ranges(parts, [&](Range task) {
    return std::visit([&](const auto& levels) { return run(levels, task); }, levels_);
  });
  flat(total.product) = flat(total.product) * step_ + middle_ * total.sent[0];
  return total;
}

}  // namespace pyprep
