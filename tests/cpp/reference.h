// Seeded data and plain formulas, which share no arithmetic with the core.
#pragma once

#include <gtest/gtest.h>

#include <cmath>

#include "base/parallel.h"
#include "base/random.h"
#include "base/table.h"

namespace pyprep::test {

inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

template <class Entry>
Matrix tabulate(Index rows, Index cols, Entry&& entry) {
  Matrix m(rows, cols);
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < cols; ++j) m(i, j) = entry(i, j);
  }
  return m;
}

// Uniform on [-1, 1).
inline Matrix noise(Index rows, Index cols, std::uint64_t seed = 0) {
  return tabulate(rows, cols, [&](Index i, Index j) {
    return 2 * random_unit((seed << 40) + i * cols + j) - 1;
  });
}

// Noise with three entries in four set to zero.
inline Matrix sparse_noise(Index rows, Index cols) {
  const Matrix values = noise(rows, cols, 1), mask = noise(rows, cols, 2);
  return tabulate(rows, cols,
                  [&](Index i, Index j) { return mask(i, j) > 0.5 ? values(i, j) : 0; });
}

// Uniform on [0.5, 2.5).
inline Array positive(Index size, std::uint64_t seed = 3) {
  return flat(noise(size, 1, seed)) + 1.5;
}

template <class T>
Matrix copy_of(Strided<T> m) {
  return tabulate(m.rows, m.cols, m);
}

inline Matrix transpose(const Matrix& m) { return copy_of(view(m).transposed()); }

inline Matrix identity(Index size) {
  return tabulate(size, size, [](Index i, Index j) { return i == j; });
}

inline Matrix product(const Matrix& a, const Matrix& b) {
  return tabulate(a.rows(), b.cols(), [&](Index i, Index j) {
    double sum = 0;
    for (Index k = 0; k < a.cols(); ++k) sum += a(i, k) * b(k, j);
    return sum;
  });
}

inline Matrix cross_product(const Matrix& a) { return product(transpose(a), a); }

inline Matrix centered(const Matrix& x, const Array& weights) {
  const Matrix sums = product(transpose(copy_of(view(weights))), x);
  const double total = weights.sum();
  return tabulate(x.rows(), x.cols(),
                  [&](Index i, Index j) { return x(i, j) - sums(0, j) / total; });
}

// Entry by entry, with an absolute tolerance. NaN is close to nothing.
inline testing::AssertionResult close(const Matrix& actual, const Matrix& expected,
                                      double tolerance) {
  if (actual.rows() != expected.rows() || actual.cols() != expected.cols()) {
    return testing::AssertionFailure() << "the shape is " << actual.rows() << " x " << actual.cols()
                                       << ", not " << expected.rows() << " x " << expected.cols();
  }
  for (Index i = 0; i < actual.rows(); ++i) {
    for (Index j = 0; j < actual.cols(); ++j) {
      if (std::abs(actual(i, j) - expected(i, j)) <= tolerance) continue;
      return testing::AssertionFailure()
             << "entry (" << i << ", " << j << ") of " << actual.rows() << " x " << actual.cols()
             << " is " << actual(i, j) << ", not " << expected(i, j);
    }
  }
  return testing::AssertionSuccess();
}

// Indices run backwards within each line, since they need not be sorted.
template <class Value = double, class Position = std::int32_t>
Table compress(const Matrix& m, Storage storage) {
  struct Arrays {
    std::vector<Value> values;
    std::vector<Position> indices, starts{0};
  };
  const auto a = std::make_shared<Arrays>();
  const View lines = view(m).transposed_if(storage == Storage::kCsc);
  for (Index i = 0; i < lines.rows; ++i) {
    for (Index j = lines.cols - 1; j >= 0; --j) {
      if (lines(i, j) == 0) continue;
      a->values.push_back(static_cast<Value>(lines(i, j)));
      a->indices.push_back(static_cast<Position>(j));
    }
    a->starts.push_back(static_cast<Position>(a->values.size()));
  }
  const Compressed compressed{lines.rows,         lines.cols,           length(a->values),
                              a->values.data(),   a->indices.data(),    a->starts.data(),
                              sizeof(Value) == 4, sizeof(Position) == 8};
  return {m.rows(), m.cols(), storage, {}, compressed, a};
}

// The same matrix by rows, by columns, as CSR and as CSC.
inline std::vector<Table> every_storage(const Matrix& m) {
  return {Table::owning(m), Table::owning(transpose(m), true), compress(m, Storage::kCsr),
          compress(m, Storage::kCsc)};
}

// Runs a test on three threads, whatever the machine has.
class Threaded : public testing::Test {
 protected:
  Threaded() { set_thread_count(3); }
  ~Threaded() override { set_thread_count(1); }
};

}  // namespace pyprep::test
