#include "linalg/rounded_design.h"

#include "base/host.h"
#include "base/parallel.h"
#include "base/simd.h"
#include "base/transpose.h"

namespace pyprep {
namespace {

using simd::unroll;
using Floats = MatrixOf<float>;  // A row for each column of a thin operand.

constexpr int kGroup = 8, kLanes = simd::kWidth<float>;
constexpr int kMostCols = 3;  // That share one reading of the levels.
template <int kCols>
constexpr int kRows = kCols == 1 || simd::kRegisters >= 32 ? kGroup : kGroup / 2;

// out = x levels'
template <int kCols, class Level>
PYPREP_FLATTEN void write_dots(Strided<const Level> levels, Strided<const float> x,
                               Strided<float> out) {
  for (Index i = 0; i < levels.rows; i += kRows<kCols>) {
    simd::Packet<float> sums[kRows<kCols>][kCols] = {};
    for (Index j = 0; j < levels.cols; j += kLanes) {
      unroll<kRows<kCols>>([&](auto r) {
        const auto values = simd::load_integers(levels.row(i + r) + j);
        unroll<kCols>([&](auto k) {
          sums[r][k] = simd::pmadd(values, simd::load(x.row(k) + j), sums[r][k]);
        });
      });
      simd::prefetch_ahead(levels.row(i + kRows<kCols>) + j * kRows<kCols>, kRows<kCols> * kLanes);
    }
    unroll<kRows<kCols>>([&](auto r) {
      unroll<kCols>([&](auto k) { out.row(k)[i + r] = simd::predux(sums[r][k]); });
    });
  }
}

// out += x levels
template <int kCols, class Level>
PYPREP_FLATTEN void add_multiples(Strided<const Level> levels, Strided<const float> x,
                                  Strided<float> out) {
  for (Index i = 0; i < levels.rows; i += kRows<kCols>) {
    simd::Packet<float> factors[kRows<kCols>][kCols], sums[kCols];
    unroll<kRows<kCols>>([&](auto r) {
      unroll<kCols>([&](auto k) { factors[r][k] = simd::broadcast(x.row(k)[i + r]); });
    });
    for (Index j = 0; j < levels.cols; j += kLanes) {
      unroll<kCols>([&](auto k) { sums[k] = simd::load(out.row(k) + j); });
      unroll<kRows<kCols>>([&](auto r) {
        const auto values = simd::load_integers(levels.row(i + r) + j);
        unroll<kCols>([&](auto k) { sums[k] = simd::pmadd(values, factors[r][k], sums[k]); });
      });
      unroll<kCols>([&](auto k) { simd::store(out.row(k) + j, sums[k]); });
    }
  }
}

// Calls kernel(count, some rows of x, the same rows of out), with a count known at compile time.
template <class Kernel>
void in_groups(const Floats& x, Floats& out, Kernel&& kernel) {
  Range{0, x.rows()}.in_steps(kMostCols, [&](Range some) {
    unroll<kMostCols>([&](auto last) {
      if (some.size() != last + 1) return;
      kernel(std::integral_constant<int, decltype(last)::value + 1>{}, view(x).row_range(some),
             target(out).row_range(some));
    });
  });
}

// Writes the columns in a unit that suits float32, which it returns, and zeros after them.
double narrow(MatrixMap values, Floats& out) {
  const double unit = std::max(flat(values).abs().maxCoeff(), 1e-300);
  // Adding and taking away a small number leaves no denormal ones.
  flat(values) = (flat(values) * (1 / unit) + 1e-10) - 1e-10;
  if (values.cols() == 1) {
    out.row(0).head(values.rows()) = flat(values).cast<float>();
  } else {
    out.leftCols(values.rows()) = values.transpose().cast<float>();
  }
  out.rightCols(out.cols() - values.rows()).setZero();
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

template <class Level>
Design rounded(const Design& a, const Moments& moments) {
  const Index n = a.rows(), p = a.cols();
  constexpr double kSteps = 2 * kMiddle<Level> - 1;
  const ColumnMap& own = a.map();
  ColumnMap to_levels{Array(p), Array(p), Array::Constant(p, 0.5)};
  ColumnMap back{Array::Zero(p), Array(p), Array(p)};
  for (Index j = 0; j < p; ++j) {
    const ColumnMoments& m = moments[j];
    // Zero is a level, or its error would be the same in most rows of many tables.
    const bool spans_zero = m.min < 0 && m.max > 0;
    const double step = m.max / (kSteps - spans_zero) - m.min / (kSteps - spans_zero);
    const double least = spans_zero && step > 0 ? step * std::floor(m.min / step) : m.min;
    to_levels.shift[j] = least;
    to_levels.scale[j] = step > 1e-300 ? 1 / step : 0;
    back.scale[j] = step * own.scale[j];
    back.offset[j] =
        (least - own.shift[j]) * own.scale[j] + own.offset[j] + kMiddle<Level> * back.scale[j];
  }
  const auto owner = std::make_shared<MatrixOf<Level>>(
      allocate<Level>(round_up(n, kGroup), round_up(p, 16), "a copy of X"));
  MatrixOf<Level>& levels = *owner;
  levels.bottomRows(levels.rows() - n).setZero();
  const bool by_rows = a.table().row_major();
  const Index block_rows = by_rows ? 32 : 256, block_cols = by_rows ? p : 64;
  for_ranges(Partition(n, volume(p), 0, block_rows), [&](Range task) {
    BlockReader<float> reader(a.table(), &to_levels,
                              by_rows ? Layout::kRowMajor : Layout::kColMajor);
    MatrixOf<float> turned(by_rows ? 0 : block_rows, block_cols);
    task.in_steps(block_rows, [&](Range rows) {
      levels.middleRows(rows.begin, rows.size()).rightCols(levels.cols() - p).setZero();
      Range{0, p}.in_steps(block_cols, [&](Range cols) {
        const auto block = reader.read(rows, cols);
        if (!by_rows) copy_transposed(block.transposed(), target(turned));
        for (Index i = 0; i < block.rows; ++i) {
          write_levels(by_rows ? block.row(i) : &turned(i, 0), block.cols,
                       &levels(rows.begin + i, cols.begin));
        }
      });
    });
  });
  constexpr Index kSize = sizeof(Level);
  const ColumnGroup all{reinterpret_cast<const char*>(levels.data()),
                        kSize == 1 ? DType::kInt8 : DType::kInt16,
                        {0, p},
                        levels.cols() * kSize,
                        kSize};
  return Design(Table{n, p, Storage::kDense, {all}, {}, owner}, std::move(back));
}

// The products with the levels alone, of which `constant` is added to the first.
template <class Level>
Design::RoundTrip trip_through(const ColumnGroup& all, Range task, Index step,
                               const Floats& factors, double unit,
                               const Eigen::RowVectorXd& constant, Index sum_count,
                               const Design::Link& link) {
  const Index p = all.cols.size(), k = factors.rows(), width = factors.cols();
  const Strided<const Level> levels{reinterpret_cast<const Level*>(all.data), task.end, width,
                                    width, 1};
  Matrix product = Matrix::Zero(k, p), buffer(step, k);
  Vector sums = Vector::Zero(sum_count), sent = Vector::Zero(k);
  Floats of_rows(k, step), of_cols(k, width);
  task.in_steps(step, [&](Range rows) {
    const auto tile = levels.row_range({rows.begin, round_up(rows.end, kGroup)});
    auto block = rows_of(buffer, {0, rows.size()});
    in_groups(factors, of_rows,
              [&](auto count, auto x, auto out) { write_dots<count()>(tile, x, out); });
    if (k == 1) {
      flat(block) = of_rows.row(0).head(rows.size()).cast<double>() * unit;
    } else {
      block = of_rows.leftCols(rows.size()).transpose().cast<double>() * unit;
    }
    add_to_rows(block, constant);
    link(rows, block, sums);
    add_column_sums(block, sent.data());
    const double own = narrow(block, of_rows);
    of_cols.setZero();
    in_groups(of_rows, of_cols,
              [&](auto count, auto x, auto out) { add_multiples<count()>(tile, x, out); });
    product += of_cols.leftCols(p).cast<double>() * own;
  });
  return {std::move(product), std::move(sums), std::move(sent)};
}

}  // namespace

RoundedDesign::RoundedDesign(const Design& a, const Moments& moments)
    : design_(width_for(a.table().entries()) == 1 ? rounded<std::int8_t>(a, moments)
                                                  : rounded<std::int16_t>(a, moments)) {}

Design::RoundTrip RoundedDesign::round_trip(View v, Index sum_count,
                                            const Design::Link& link) const {
  const Index n = design_.rows(), p = design_.cols(), k = v.cols;
  const ColumnMap& map = design_.map();
  const ColumnGroup& all = design_.table().groups[0];
  Matrix weights = v.eigen();
  const Eigen::RowVectorXd constant = map.offset.matrix().transpose() * weights;
  weights = map.scale.matrix().asDiagonal() * weights;
  Floats factors(k, round_up(p, 16));
  const double unit = narrow(rows_of(weights, {0, p}), factors);
  const Index step = std::clamp<Index>((1 << 18) / p / 32 * 32, 32, 256);
  const auto trip =
      all.dtype == DType::kInt8 ? trip_through<std::int8_t> : trip_through<std::int16_t>;
  auto total = sum_ranges(
      Partition(n, round_trip_cost(k) / volume(n), volume(p, k), step),
      [&](Range task) { return trip(all, task, step, factors, unit, constant, sum_count, link); });
  total.product = Matrix(map.scale.matrix().asDiagonal() * total.product.transpose() +
                         map.offset.matrix() * total.sent.transpose());
  return total;
}

double RoundedDesign::round_trip_cost(Index k) const {
  return (0.05 + 0.03 * volume(k)) * volume(design_.rows(), design_.cols() + 32);
}

Array RoundedDesign::squared_errors() const {
  return design_.map().scale.square() / 6 * (1 + volume(design_.cols()) / volume(design_.rows()));
}

}  // namespace pyprep
