#include "stats/scatter.h"

#include "base/host.h"
#include "base/parallel.h"
#include "base/product.h"

namespace pyprep {
namespace {

constexpr const char* kPurpose = "a matrix of cross-products";

// Up to this width each thread sums into a matrix of its own; above it they share one.
constexpr Index kPrivateWidth = 400;

template <class T>
class BlockBuffer {
 public:
  BlockBuffer(Index rows, Index width, bool row_major) {
    const Index lines = row_major ? rows : width;
    // An odd number of cache lines per line spreads the block over all cache sets.
    constexpr Index kLine = 64 / sizeof(T);
    const Index stride = (ceil_div(row_major ? width : rows, kLine) | 1) * kLine;
    storage_.setZero(lines, stride);
    block_ = target(storage_).transposed_if(!row_major).row_range({0, rows});
    width_ = width;
  }

  Strided<T> rows(Range r) const { return block_.block(r, {0, width_}); }

  void add_to(Matrix& sum, Index count) const {
    const auto filled = rows({0, count}).read_only();
    if (filled.row_stride == 1 && width_ <= 8) {  // Too narrow for the register kernel.
      using Column = Eigen::Map<const Eigen::Matrix<T, Eigen::Dynamic, 1>>;
      for (Index i = 0; i < width_; ++i) {
        for (Index j = i; j < width_; ++j) {
          sum(i, j) += Column(filled.col(i), count).dot(Column(filled.col(j), count));
        }
      }
      return;
    }
    // The right operand keeps its zero padding, which saves packing it.
    multiply_add(target(sum), filled.transposed(), block_.row_range({0, count}).read_only(),
                 Fill::kUpper);
  }

 private:
  MatrixOf<T> storage_;
  Strided<T> block_;
  Index width_;
};

}  // namespace

double scatter_cost(Index count, Index width, bool float32) {
  const double multiply = float32 ? kMultiplyCost<float> : kMultiplyCost<double>;
  return volume(count, width) * (0.55 * volume(width + 8) * multiply + kReadCost);
}

template <class T>
Matrix scatter_matrix(Index count, Index width, bool row_major, const RowSource<T>& source) {
  if (count == 0) return Matrix::Zero(width, width);
  Matrix sum;
  if (width <= kPrivateWidth) {
    const Index step = std::min<Index>(count, width <= 64 && row_major ? 128 : 256);
    const double row_cost = scatter_cost(1, width, std::is_same_v<T, float>);
    sum = sum_ranges(Partition(count, row_cost, volume(width, width), step), [&](Range task) {
      const BlockBuffer<T> buffer(step, width, row_major);
      Matrix part = Matrix::Zero(width, width);
      task.in_steps(step, [&](Range rows) {
        source(rows, buffer.rows({0, rows.size()}));
        buffer.add_to(part, rows.size());
      });
      return part;
    });
  } else {
    sum = allocate_zeros(width, width, kPurpose);
    const Index step = std::min<Index>(count, 4096 / sizeof(T));
    const BlockBuffer<T> buffer(step, width, row_major);
    Range{0, count}.in_steps(step, [&](Range rows) {
      for_ranges(
          Partition(rows.size(), kReadCost * volume(width), 0, row_major ? 16 : 128),
          [&](Range r) { source({rows.begin + r.begin, rows.begin + r.end}, buffer.rows(r)); });
      buffer.add_to(sum, rows.size());
    });
  }
  mirror_upper(sum);
  return sum;
}

template Matrix scatter_matrix(Index, Index, bool, const RowSource<float>&);
template Matrix scatter_matrix(Index, Index, bool, const RowSource<double>&);

}  // namespace pyprep
