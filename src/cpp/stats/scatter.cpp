#include "stats/scatter.h"

#include "base/host.h"
#include "base/parallel.h"
#include "base/product.h"
#include "base/thin_product.h"

namespace pyprep {
namespace {

// Up to this width each thread sums into a matrix of its own, if there are rows enough to repay it.
constexpr Index kPrivateWidth = 350;

// Holds rows in cache on their way from the source.
template <class T>
class Stage {
 public:
  Stage(Index rows, Index width, bool row_major) : width_(width), ones_(Vector::Ones(rows)) {
    const Index lines = row_major ? rows : width;
    // An odd number of cache lines per line spreads the block over all cache sets.
    constexpr Index kLine = 64 / sizeof(T);
    const Index stride = (ceil_div(row_major ? width : rows, kLine) | 1) * kLine;
    storage_.resize(lines, stride);
    if (row_major) storage_.rightCols(stride - width).setZero();
    block_ = target(storage_).transposed_if(!row_major).row_range({0, rows});
  }

  // Fetches the rows, and adds them to `sums` unless that is empty.
  Strided<const T> fill(const RowSource<T>& source, Range rows, Array& sums) const {
    const Strided<T> filled = block_.block({0, rows.size()}, {0, width_});
    source(rows, filled);
    if (sums.size() > 0) {
      multiply_add(target(sums), filled.read_only().transposed(),
                   view(ones_).row_range({0, rows.size()}));
    }
    return filled.read_only();
  }

  // For rows so short that packing them would not pay.
  void add_products(Matrix& sum, Strided<const T> filled) const {
    if (filled.row_stride == 1) {
      return Range{0, width_}.in_steps(4, [&](Range cols) {
        const Range above{0, cols.end};
        multiply_along_rows(target(sum).block(above, cols), filled.col_range(above).transposed(),
                            filled.col_range(cols), /*fresh=*/false);
      });
    }
    // The right operand keeps its zero padding, which saves packing it.
    multiply_add(target(sum), filled.transposed(), block_.row_range({0, filled.rows}).read_only(),
                 Fill::kUpper);
  }

 private:
  MatrixOf<T> storage_;
  Strided<T> block_;
  Index width_;
  Vector ones_;
};

template <class T, Arithmetic kArithmetic>
Scatter sum_rows(Index count, Index width, bool row_major, const RowSource<T>& source,
                 bool with_sums) {
  using Packed = PackedRows<T, kArithmetic>;
  const auto zero_sums = [&] { return Array(Array::Zero(with_sums ? width : 0)); };
  if (count == 0) return {Matrix::Zero(width, width), zero_sums()};
  const bool narrow = kArithmetic == Arithmetic::kFloat && width <= 48;
  const Index staged = std::min<Index>(count, row_major ? (narrow ? 128 : 32)
                                              : narrow  ? 2048 / sizeof(T)
                                                        : 256);
  const auto pack = [&](const Stage<T>& stage, Range rows, Index first, Packed& out, Array& sums) {
    rows.in_steps(staged,
                  [&](Range some) { out.set(some.begin - first, stage.fill(source, some, sums)); });
  };
  Scatter total;
  if (width <= 128 || (width <= kPrivateWidth && count > 4 * width)) {
    const Index step = narrow ? staged : std::min(count, width <= 128 ? 256 : Packed::kRun);
    const double row_cost = scatter_cost(1, width, std::is_same_v<T, float>);
    total = sum_ranges(
        Partition(count, row_cost, volume(width, width), narrow ? step : 32), [&](Range task) {
          const Stage<T> stage(staged, width, row_major);
          Packed packed(narrow ? 0 : step, width);
          Scatter part{Matrix::Zero(width, width), zero_sums()};
          task.in_steps(step, [&](Range rows) {
            if (narrow)
              return stage.add_products(part.products, stage.fill(source, rows, part.sums));
            pack(stage, rows, rows.begin, packed, part.sums);
            packed.add_products(target(part.products), rows.size());
          });
          return part;
        });
  } else {
    total = {allocate_zeros(width, width, "a matrix of cross-products"), zero_sums()};
    const Index step = std::min(count, 4 * Packed::kRun);
    Packed packed(step, width);
    Range{0, count}.in_steps(step, [&](Range rows) {
      const Partition parts(rows.size(), kReadCost * volume(width), volume(width), staged);
      total.sums += sum_ranges(parts, [&](Range r) {
        Array sums = zero_sums();
        pack(Stage<T>(staged, width, row_major), {rows.begin + r.begin, rows.begin + r.end},
             rows.begin, packed, sums);
        return sums;
      });
      packed.add_products(target(total.products), rows.size());
    });
  }
  mirror_upper(total.products);
  return total;
}

}  // namespace

double scatter_cost(Index count, Index width, bool float32) {
  const double multiply = float32 ? kMultiplyCost<float> : kMultiplyCost<double>;
  return volume(count, width) * (0.5 * volume(width + 12) * multiply + kReadCost);
}

template <class T>
Matrix scatter_matrix(Index count, Index width, bool row_major, const RowSource<T>& source) {
  return sum_rows<T, Arithmetic::kFloat>(count, width, row_major, source, false).products;
}

template <class T>
Scatter scatter_with_sums(Index count, Index width, bool row_major, const RowSource<T>& source) {
  return sum_rows<T, Arithmetic::kFloat>(count, width, row_major, source, true);
}

template Matrix scatter_matrix(Index, Index, bool, const RowSource<float>&);
template Matrix scatter_matrix(Index, Index, bool, const RowSource<double>&);
template Scatter scatter_with_sums(Index, Index, bool, const RowSource<float>&);
template Scatter scatter_with_sums(Index, Index, bool, const RowSource<double>&);

// The sums are those of the rounded values, which come out as products with a column of ones.
Scatter integer_scatter(Index count, Index width, bool row_major, const RowSource<float>& source) {
  const RowSource<float> with_ones = [&](Range rows, Strided<float> out) {
    source(rows, out.col_range({0, width}));
    for (Index i = 0; i < out.rows; ++i) out(i, width) = 1;
  };
  const Matrix all =
      sum_rows<float, Arithmetic::kInteger>(count, width + 1, row_major, with_ones, false).products;
  return {all.topLeftCorner(width, width), all.row(width).head(width)};
}

Array standardize(Scatter& scatter, Index count) {
  const double n = volume(count);
  const Array means = scatter.sums / n;
  const Array deviations =
      (scatter.products.diagonal().array() / n - means.square()).max(0.0).sqrt();
  const Array scale = (deviations > 0).select(1 / deviations, 0);
  for_ranges(means.size(), volume(means.size()), [&](Range some) {
    for (Index i = some.begin; i < some.end; ++i) {
      auto row = flat(rows_of(scatter.products, {i, i + 1}));
      row = (row - n * (means[i] * means)) * (scale[i] * scale);
    }
  });
  return deviations;
}

}  // namespace pyprep
