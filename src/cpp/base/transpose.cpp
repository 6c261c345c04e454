#include "base/transpose.h"

#include "base/host.h"
#include "base/parallel.h"
#include "base/simd.h"

namespace pyprep {
namespace {

using simd::unroll;

constexpr Index kStep = 32;  // Rows at a time.

}  // namespace

template <class T>
void copy_transposed(Strided<const T> from, Strided<T> to, const T* scale) {
  constexpr int kSize = simd::kWidth<T>;
  Range{0, from.cols}.in_steps(kSize, [&](Range cols) {
    Index i = 0;
    for (; cols.size() == kSize && i + kSize <= from.rows; i += kSize) {
      const auto factors = scale ? simd::load(scale + cols.begin) : simd::broadcast(T{1});
      simd::Square<T> block;
      unroll<kSize>([&](auto u) {
        block.packet[u] = simd::pmul(simd::load(from.row(i + u) + cols.begin), factors);
      });
      simd::ptranspose(block);
      unroll<kSize>([&](auto u) { simd::store(to.row(cols.begin + u) + i, block.packet[u]); });
    }
    for (Index j = cols.begin; j < cols.end; ++j) {
      for (Index rest = i; rest < from.rows; ++rest) {
        to.row(j)[rest] = from.row(rest)[j] * (scale ? scale[j] : 1);
      }
    }
  });
}

template void copy_transposed(Strided<const float>, Strided<float>, const float*);

Matrix transposed(const Matrix& m, const Array& scale) {
  Matrix rows = allocate(m.cols(), m.rows(), "a transposed matrix");
  for_ranges(Partition(m.rows(), volume(m.cols()), 0, kStep), [&](Range task) {
    task.in_steps(kStep, [&](Range some) {
      copy_transposed(view(m).row_range(some), target(rows).col_range(some),
                      scale.size() ? scale.data() : nullptr);
    });
  });
  return rows;
}

void mirror_upper(Matrix& m) {
  for_ranges(Partition(m.rows(), volume(m.rows()) / 2, 0, kStep), [&](Range task) {
    task.in_steps(kStep, [&](Range rows) {
      const Range right{rows.end, m.cols()};
      copy_transposed(view(m).block(rows, right), target(m).block(right, rows));
      for (Index i = rows.begin; i < rows.end; ++i) {
        for (Index j = rows.begin; j < i; ++j) m(i, j) = m(j, i);
      }
    });
  });
}

}  // namespace pyprep
