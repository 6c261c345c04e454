#include "base/thin_product.h"

#include "base/product.h"

namespace pyprep {
namespace {

using simd::kWidth;
using simd::Packet;
using simd::unroll;

// Eight rows this short read like one jumbled stream, which the processor does not prefetch.
constexpr Index kShortRow = 256, kAhead = 2048;

// Eigen's matrix-vector products walk across memory when rows are short, and reach half the speed
// of these two, which read Count lines from start to end.
template <int Count, int kCols, class T, class Real>
PYPREP_FLATTEN void add_dots(const Strided<double>& c, const Strided<const T>& a,
                             const Strided<const Real>& b, bool fresh = true) {
  constexpr int kStep = kWidth<Real>, kLine = 64 / sizeof(T);
  Packet<Real> sums[Count][kCols] = {};
  Index j = 0;
  for (; j + kStep <= a.cols; j += kStep) {
    Packet<Real> right[kCols];
    unroll<kCols>([&](auto k) { right[k] = simd::load(b.col(k) + j); });
    unroll<Count>([&](auto i) {
      const Packet<Real> left = simd::load_as<Real>(a.row(i) + j);
      unroll<kCols>([&](auto k) { sums[i][k] = simd::pmadd(left, right[k], sums[i][k]); });
    });
    if (!fresh) continue;
    if (a.row_stride <= kShortRow) {
      unroll<Count * kStep / kLine>(
          [&](auto u) { simd::prefetch(a.data + kAhead + j * Count + kLine * u); });
    } else if (kCols > 1) {
      unroll<Count>([&](auto i) { simd::prefetch(a.row(Count + i) + j); });
    }
  }
  unroll<Count>([&](auto i) {
    unroll<kCols>([&](auto k) {
      Real sum = simd::predux(sums[i][k]);
      for (Index rest = j; rest < a.cols; ++rest) sum += a.row(i)[rest] * b.col(k)[rest];
      c(i, k) += sum;
    });
  });
}

// c += a b where c is one packet wide and contiguous, and a is shallow.
// Its tiles would be too short to repay a call each.
template <int kStep, class Stride>
void multiply_shallow(Strided<double> c, View a, Stride row_stride, View b) {
  constexpr int kRows = 12;
  const auto add = [&](auto rows, Index i) {
    constexpr int kCount = decltype(rows)::value;
    simd::PacketOf<double, kStep> sums[kCount];
    unroll<kCount>([&](auto r) { sums[r] = simd::load<kStep>(c.row(i + r)); });
    const double *left = a.row(i), *right = b.data;
    for (Index k = 0; k < a.cols; ++k, left += a.col_stride, right += b.row_stride) {
      const auto factors = simd::load<kStep>(right);
      if (row_stride == 1) simd::prefetch(left + 2 * kRows);
      unroll<kCount>([&](auto r) {
        sums[r] = simd::pmadd(simd::broadcast<kStep>(left[r * row_stride]), factors, sums[r]);
      });
    }
    unroll<kCount>([&](auto r) { simd::store(c.data + (i + r) * kStep, sums[r]); });
  };
  Index i = 0;
  for (; i + kRows <= c.rows; i += kRows) add(std::integral_constant<int, kRows>{}, i);
  for (; i < c.rows; ++i) add(std::integral_constant<int, 1>{}, i);
}

template <int Count, class T>
void add_multiples(double* PYPREP_RESTRICT y, Strided<const T> a, View x) {
  double factors[Count];
  unroll<Count>([&](auto j) { factors[j] = x(j, 0); });
  const T* PYPREP_RESTRICT first = a.data;
  const Index stride = a.col_stride;
  for (Index i = 0; stride <= kShortRow && i < Count * stride; i += 8) {
    simd::prefetch(first + kAhead + i);
  }
  for (Index i = 0; i < a.rows; ++i) {
    double sums[2] = {y[i], 0};
    unroll<Count>([&](auto j) { sums[j % 2] += factors[j] * first[j * stride + i]; });
    y[i] = sums[0] + sums[1];
  }
}

// y += a x, where a has a unit stride and so has the vector that runs along it. Otherwise false.
template <class T>
bool multiply_vector(Strided<double> y, Strided<const T> a, View x) {
  Index done = 0;
  const auto in_groups = [&](Index lines, auto&& run) {
    for (; done + 8 <= lines; done += 8) run(std::integral_constant<int, 8>{});
    for (; done + 3 <= lines; done += 3) run(std::integral_constant<int, 3>{});
    for (; done < lines; ++done) run(std::integral_constant<int, 1>{});
    return true;
  };
  if (a.col_stride == 1 && x.row_stride == 1 && a.cols > 1) {
    return in_groups(a.rows, [&](auto count) {
      const Range rows{done, done + count};
      add_dots<decltype(count)::value, 1>(y.row_range(rows), a.row_range(rows), x);
    });
  }
  if (a.row_stride != 1 || y.row_stride != 1) return false;
  return in_groups(a.cols, [&](auto count) {
    const Range cols{done, done + count};
    add_multiples<decltype(count)::value>(y.data, a.col_range(cols), x.row_range(cols));
  });
}

// With so few terms the register kernel would spend its time on edges, so vectorise along the rows.
template <class T>
void multiply_narrow(Strided<double> c, Strided<const T> a, Strided<const T> b) {
  constexpr Index kStep = 256;
  Range{0, c.rows}.in_steps(kStep, [&](Range rows) {
    const Index count = rows.size();
    T sums[4][kStep];
    for (Index j = 0; j < c.cols; ++j) {
      for (Index k = 0; k < a.cols; ++k) {
        const T factor = b(k, j), *PYPREP_RESTRICT column = a.col(k) + rows.begin;
        for (Index i = 0; i < count; ++i) {
          sums[j][i] = (k > 0 ? sums[j][i] : 0) + factor * column[i];
        }
      }
    }
    unroll<4>([&](auto last) {
      if (c.cols != last + 1) return;
      const auto add = [&](auto stride) {
        double* PYPREP_RESTRICT out = c.row(rows.begin);
        for (Index i = 0; i < count; ++i) {
          unroll<decltype(last)::value + 1>([&](auto j) { out[i * stride + j] += sums[j][i]; });
        }
      };
      c.row_stride == c.cols ? add(std::integral_constant<Index, decltype(last)::value + 1>{})
                             : add(c.row_stride);
    });
  });
}

}  // namespace

template <class T>
void multiply_along_rows(Strided<double> c, Strided<const T> a, Strided<const T> b, bool fresh) {
  const auto add = [&](auto count, Range rows, Range cols, Range inner) {
    constexpr int kCols = decltype(count)::value;
    constexpr int kRows = simd::kRegisters / (kCols < 4 ? 4 : 8);
    const auto right = b.block(inner, cols);
    for (; rows.size() >= kRows; rows.begin += kRows) {
      add_dots<kRows, kCols>(c.block(rows, cols), a.block(rows, inner), right, fresh);
    }
    for (; kCols < kRows && rows.size() >= kCols; rows.begin += kCols) {
      add_dots<kCols, kCols>(c.block(rows, cols), a.block(rows, inner), right, fresh);
    }
    for (; rows.size() > 0; ++rows.begin) {
      add_dots<1, kCols>(c.block(rows, cols), a.block(rows, inner), right, fresh);
    }
  };
  Range{0, a.cols}.in_steps(512 * kWidth<T>, [&](Range inner) {  // Keeps float32 sums short.
    Range{0, c.rows}.in_steps(8, [&](Range rows) {
      Range{0, c.cols}.in_steps(4, [&](Range cols) {
        unroll<4>([&](auto last) {
          constexpr int kCols = decltype(last)::value + 1;
          if (cols.size() == kCols) add(std::integral_constant<int, kCols>{}, rows, cols, inner);
        });
      });
    });
  });
}

template void multiply_along_rows(Strided<double>, Strided<const float>, Strided<const float>,
                                  bool);
template void multiply_along_rows(Strided<double>, View, View, bool);

template <class T>
bool multiply_if_thin(Strided<double> c, Strided<const T> a, Strided<const T> b) {
  if (a.col_stride == 1 && runs_along_line<T>(c.cols, a.cols) &&
      (b.row_stride == 1 || c.rows >= 256)) {
    if (b.row_stride == 1) {
      multiply_along_rows(c, a, b, /*fresh=*/true);
    } else {
      const MatrixOf<T> columns = b.col_range({0, c.cols}).transposed().eigen();
      multiply_along_rows(c, a, view(columns).transposed(), /*fresh=*/true);
    }
    return true;
  }
  if constexpr (std::is_same_v<T, double>) {
    if (c.cols == 1 && multiply_vector(c, a, b)) return true;
    if (simd::fills_one_packet<T>(c.cols) && c.row_stride == c.cols && b.col_stride == 1) {
      const auto shallow = [&](auto row_stride) {
        c.cols == kWidth<T> ? multiply_shallow<kWidth<T>>(c, a, row_stride, b)
                            : multiply_shallow<simd::kLeastWidth<T>>(c, a, row_stride, b);
        return true;
      };
      if (a.row_stride == 1 && a.cols <= 64) return shallow(std::integral_constant<Index, 1>{});
      if (a.cols <= 16) return shallow(a.row_stride);
    }
    if (c.rows == 1 &&
        multiply_vector(c.transposed(), b.col_range({0, c.cols}).transposed(), a.transposed()))
      return true;
  }
  const bool narrow =
      c.cols <= 4 && a.cols <= 12 && a.row_stride == 1 && c.rows >= 64 && c.col_stride == 1;
  if (narrow) multiply_narrow(c, a, b);
  return narrow;
}

template bool multiply_if_thin(Strided<double>, Strided<const float>, Strided<const float>);
template bool multiply_if_thin(Strided<double>, View, View);

void multiply_add(Strided<double> y, Strided<const float> a, View x) {
  if (multiply_vector(y, a, x)) return;
  for (Index i = 0; i < a.rows; ++i) {
    for (Index j = 0; j < a.cols; ++j) y(i, 0) += a(i, j) * x(j, 0);
  }
}

}  // namespace pyprep
