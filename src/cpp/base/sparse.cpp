#include "base/sparse.h"

#include <atomic>
#include <numeric>
#include <stdexcept>
#include <string>
#include <utility>

#include "base/host.h"
#include "base/parallel.h"
#include "base/simd.h"
#include "base/transpose.h"

namespace pyprep {
namespace {

using simd::unroll;

constexpr int kWidth = simd::kLeastWidth<double>;
constexpr int kMostPackets = 6 * simd::kWidth<double> / kWidth;
constexpr Index kAhead = 12;  // Entries between a prefetch and its use.

template <Index Count>
using Fixed = std::integral_constant<Index, Count>;

double line_cost(const Compressed& m, Index k) { return 5 + m.mean_line_size() * (1 + 0.3 * k); }

// Calls body(width, first) on pieces of a row of k values that fit in registers. A piece is
// `width` scalars if that is less than a packet, and whole packets otherwise.
template <Index Count, class Body>
EIGEN_ALWAYS_INLINE void for_pieces(Fixed<Count>, Body&& body) {
  body(std::integral_constant<int, Count>{}, 0);
}

template <class Body>
void for_pieces(Index k, Body&& body) {
  for (Index first = 0; first < k;) {
    const Index packets = std::min<Index>((k - first) / kWidth, kMostPackets);
    const Index width = packets > 0 ? packets * kWidth : k - first;
    unroll<kMostPackets>([&](auto i) {
      constexpr int kSize = (decltype(i)::value + 1) * kWidth;
      if (width == kSize) body(std::integral_constant<int, kSize>{}, first);
    });
    unroll<kWidth - 1>([&](auto i) {
      constexpr int kSize = decltype(i)::value + 1;
      if (width == kSize) body(std::integral_constant<int, kSize>{}, first);
    });
    first += width;
  }
}

template <int Size>
using Piece = Eigen::Array<double, Size, 1>;

template <int Size>
EIGEN_ALWAYS_INLINE void prefetch_piece(const double* piece) {
  if constexpr (Size >= 8) unroll<(Size + 7) / 8>([&](auto i) { simd::prefetch(piece + 8 * i); });
}

// The end of every line is a mispredicted branch, which keeps the processor from reading ahead.
template <class Value, class Position>
EIGEN_ALWAYS_INLINE void prefetch_entries(const Value* values, const Position* indices) {
  simd::prefetch(values + 256);
  simd::prefetch(indices + 512);
}

template <Entries kEntries>
EIGEN_ALWAYS_INLINE double entry(double value) {
  return kEntries == Entries::kSquared ? value * value : value;
}

// out[i] = sum of value * v[index] over line i.
template <Entries kEntries, class Width>
PYPREP_FLATTEN void gather_lines(const Compressed& m, Range lines, View v, Width k, MatrixMap out) {
  const Index last = m.stored - 1;
  const bool in_order = lines.size() > 1;
  m.visit([&](auto values, auto indices, auto starts) {
    for (Index i = lines.begin; i < lines.end; ++i) {
      for_pieces(k, [&](auto width, Index first) {
        constexpr int kSize = decltype(width)::value;
        const double* base = v.data + first;
        const auto term = [&](Index e) {
          prefetch_piece<kSize>(base + indices[std::min(e + kAhead, last)] * k);
          return entry<kEntries>(values[e]) * Eigen::Map<const Piece<kSize>>(base + indices[e] * k);
        };
        Piece<kSize> even = Piece<kSize>::Zero(), odd = even;
        Index e = starts[i];
        const Index end = starts[i + 1];
        for (; kSize <= 4 && e + 4 <= end; e += 4) {
          if (in_order) prefetch_entries(values + e, indices + e);
          even += term(e) + term(e + 1);
          odd += term(e + 2) + term(e + 3);
        }
        for (; e < end; ++e) even += term(e);
        Eigen::Map<Piece<kSize>>(&out(i - lines.begin, first)) = even + odd;
      });
    }
  });
}

// out[index] += value * v[i] over each line i.
// The rows of v start at the first line.
template <Entries kEntries, class Width>
PYPREP_FLATTEN void scatter_lines(const Compressed& m, Range lines, View v, Width k, double* out) {
  const Index last = m.stored - 1;
  const bool in_order = lines.size() > 1;
  m.visit([&](auto values, auto indices, auto starts) {
    for (Index i = lines.begin; i < lines.end; ++i) {
      for_pieces(k, [&](auto width, Index first) {
        constexpr int kSize = decltype(width)::value;
        const Piece<kSize> factor = Eigen::Map<const Piece<kSize>>(&v(i - lines.begin, first));
        double* base = out + first;
        const auto add = [=](Index e) {
          prefetch_piece<kSize>(base + indices[std::min(e + kAhead, last)] * k);
          Eigen::Map<Piece<kSize>>(base + indices[e] * k) += entry<kEntries>(values[e]) * factor;
        };
        Index e = starts[i];
        const Index end = starts[i + 1];
        for (; kSize <= 4 && e + 4 <= end; e += 4) {
          if (in_order) prefetch_entries(values + e, indices + e);
          unroll<4>([&](auto u) { add(e + u); });
        }
        for (; e < end; ++e) add(e);
      });
    }
  });
}

// Calls body(entries, width) with both known at compile time, where that pays.
template <class Body>
void specialize(Entries entries, Index k, Body&& body) {
  const auto with = [&](auto kind) {
    k == 1 ? body(kind, Fixed<1>{}) : k == 4 ? body(kind, Fixed<4>{}) : body(kind, k);
  };
  entries == Entries::kSquared ? with(std::integral_constant<Entries, Entries::kSquared>{})
                               : with(std::integral_constant<Entries, Entries::kPlain>{});
}

template <class Count>
double line_gram_cost(Count stored, Index size) {
  const double pair = size <= 256 ? 0.7 : size <= 1500 ? 1.5 : 4;
  return 1 + volume(stored) * (8 + pair * volume(stored));
}

}  // namespace

Partition line_ranges(const Compressed& m, double line_cost, double task_overhead) {
  const Partition even(m.lines, line_cost, task_overhead);
  if (even.count() <= 1) return even;
  Indices edges{0};
  m.visit([&](auto, auto, auto starts) {
    // A line itself costs about as much as a few entries.
    const auto work_before = [&](const auto& start) { return start + 4 * (&start - starts); };
    for (Index i = 1; i < even.count(); ++i) {
      const Index goal = work_before(starts[m.lines]) / even.count() * i;
      const Index edge =
          std::partition_point(starts, starts + m.lines,
                               [&](const auto& start) { return work_before(start) < goal; }) -
          starts;
      if (edge > edges.back() && edge < m.lines) edges.push_back(edge);
    }
  });
  edges.push_back(m.lines);
  return Partition(std::move(edges));
}

bool check_structure(const Compressed& m, Index capacity) {
  std::atomic<bool> duplicates{false};
  m.visit([&](auto, auto indices, auto starts) {
    if (starts[0] != 0 || starts[m.lines] > capacity ||
        !std::is_sorted(starts, starts + m.lines + 1)) {
      throw std::invalid_argument(
          "Malformed sparse matrix: indptr must start at 0, never decrease, and end within the "
          "stored entries.");
    }
    const Partition parts = line_ranges(m, 2 + m.mean_line_size(), 0.02 * volume(m.line_length));
    for_ranges(parts, [&](Range lines) {
      using Position = std::decay_t<decltype(*indices)>;
      Position least = 0, most = 0;
      for (Index e = starts[lines.begin], end = starts[lines.end]; e < end; ++e) {
        least = std::min(least, indices[e]);
        most = std::max(most, indices[e]);
      }
      if (least < 0 || most >= m.line_length) {
        throw std::invalid_argument(
            "Malformed sparse matrix: index " + std::to_string(least < 0 ? least : most) +
            " is out of range for an axis of length " + std::to_string(m.line_length) + ".");
      }
      std::vector<std::uint8_t> seen;  // Needed only for unsorted lines.
      for (Index i = lines.begin; i < lines.end; ++i) {
        const Position *begin = indices + starts[i], *end = indices + starts[i + 1];
        Position descents = 0;
        for (Index e = 1; e < end - begin; ++e) descents += begin[e - 1] >= begin[e];
        if (descents == 0) continue;
        seen.resize(static_cast<Index>(most) + 1);
        std::uint8_t* const mark = seen.data();
        int repeated = 0;
        for (auto j = begin; j < end; ++j) repeated |= std::exchange(mark[*j], 1);
        for (auto j = begin; j < end; ++j) mark[*j] = 0;
        if (repeated) duplicates = true;
      }
    });
  });
  return duplicates;
}

Matrix sparse_product(const Table& x, bool transposed, View v, Entries entries) {
  const Compressed& m = x.compressed;
  const Index k = v.cols;
  if (transposed == (x.storage == Storage::kCsc)) {
    Matrix out = allocate(m.lines, k, "a matrix product");
    for_ranges(line_ranges(m, line_cost(m, k)),
               [&](Range lines) { gather_product(m, lines, v, rows_of(out, lines), entries); });
    return out;
  }
  if (m.lines == 0) return Matrix::Zero(m.line_length, k);
  // Each task sums into a result of its own, so their number is held down.
  const Partition parts = line_ranges(m, line_cost(m, k), 0.8 * volume(m.line_length, k));
  return sum_ranges(parts, [&](Range lines) {
    Matrix out = allocate_zeros(m.line_length, k, "a matrix product");
    lines.in_steps(4096, [&](Range some) {
      check_interrupt();
      scatter_product(m, some, v.row_range(some), out.data(), entries);
    });
    return out;
  });
}

void gather_product(const Compressed& m, Range lines, View v, MatrixMap out, Entries entries) {
  specialize(entries, v.cols,
             [&](auto kind, auto k) { gather_lines<decltype(kind)::value>(m, lines, v, k, out); });
}

void scatter_product(const Compressed& m, Range lines, View v, double* out, Entries entries) {
  specialize(entries, v.cols,
             [&](auto kind, auto k) { scatter_lines<decltype(kind)::value>(m, lines, v, k, out); });
}

void prefetch_line(const Compressed& m, Index line) {
  m.visit([&](auto values, auto indices, auto starts) {
    const Index begin = starts[line], end = std::min<Index>(starts[line + 1], begin + 256);
    for (Index e = begin; e < end; e += 8) {
      simd::prefetch(values + e);
      simd::prefetch(indices + e);
    }
  });
}

Array squared_line_norms(const Compressed& m) {
  Array squares(m.lines);
  m.visit([&](auto values, auto, auto starts) {
    using Line = Eigen::Array<std::decay_t<decltype(*values)>, Eigen::Dynamic, 1>;
    for_ranges(m.lines, 5 + 0.5 * m.mean_line_size(), [&](Range lines) {
      for (Index i = lines.begin; i < lines.end; ++i) {
        const Eigen::Map<const Line> line(values + starts[i], starts[i + 1] - starts[i]);
        squares[i] = line.template cast<double>().square().sum();
      }
    });
  });
  return squares;
}

Matrix sparse_gram(const Compressed& m, const Array& line_scale) {
  const Index size = m.line_length;
  // A few lines may hold most of the pairs, so the ranges are cut by those.
  Array costs(m.lines);
  m.visit([&](auto, auto, auto starts) {
    for (Index i = 0; i < m.lines; ++i) costs[i] = line_gram_cost(starts[i + 1] - starts[i], size);
  });
  std::partial_sum(costs.begin(), costs.end(), costs.begin());
  const double total = costs[m.lines - 1];
  const Index tasks = Partition(m.lines, total / volume(m.lines), volume(size, size)).count();
  Indices edges(tasks + 1, m.lines);
  for (Index t = 0; t < tasks; ++t) {
    edges[t] = std::lower_bound(costs.begin(), costs.end(), total * volume(t) / volume(tasks)) -
               costs.begin();
  }
  // Each pair is added once, on whichever side of the diagonal the order of the entries puts it.
  const Matrix half = sum_ranges(Partition(std::move(edges)), [&](Range lines) {
    Matrix sums = allocate_zeros(size, size, "a matrix of cross-products");
    m.visit([&](auto values, auto indices, auto starts) {
      for (Index i = lines.begin; i < lines.end; ++i) {
        if (i % 64 == 0) check_interrupt();
        const double weight = line_scale.size() > 0 ? line_scale[i] * line_scale[i] : 1;
        for (Index e = starts[i], end = starts[i + 1]; weight > 0 && e < end; ++e) {
          double* PYPREP_RESTRICT row = &sums(indices[e], 0);
          const double factor = weight * values[e];
          row[indices[e]] += factor * values[e] / 2;
          for (Index f = e + 1; f < end; ++f) row[indices[f]] += factor * values[f];
        }
      }
    });
    return sums;
  });
  Matrix whole = transposed(half);
  whole += half;
  return whole;
}

double sparse_gram_cost(const Table& x, bool by_columns) {
  const Compressed& m = x.compressed;
  const Index size = by_columns ? x.rows : x.cols;
  double cost = 4 * volume(size, size);
  // Rows are taken to vary in length about as much as their mean. Columns vary far more.
  if (!by_columns) {
    return cost + volume(x.rows) * line_gram_cost(x.entries() / volume(x.rows), size);
  }
  Indices counts(x.cols);
  m.visit([&](auto, auto indices, auto starts) {
    if (x.storage == Storage::kCsr) {
      for (Index e = starts[0]; e < starts[m.lines]; ++e) ++counts[indices[e]];
    } else {
      std::adjacent_difference(starts + 1, starts + 1 + x.cols, counts.begin());
    }
  });
  for (const Index count : counts) cost += line_gram_cost(count, size);
  return cost;
}

}  // namespace pyprep
