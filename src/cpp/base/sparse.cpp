#include "base/sparse.h"

#include <atomic>
#include <numeric>
#include <stdexcept>
#include <string>
#include <utility>

#include "base/host.h"
#include "base/parallel.h"
#include "base/simd.h"

namespace pyprep {
namespace {

using simd::unroll;

constexpr int kWidth = simd::kWidth<double>;
constexpr int kMostPackets = 6;
constexpr Index kAhead = 12;  // Entries between a prefetch and its use.

using One = std::integral_constant<Index, 1>;

double line_cost(const Compressed& m, Index k) { return 5 + m.mean_line_size() * (1 + 0.3 * k); }

// Calls body(width, first) on pieces of a row of k values that fit in registers. A piece is
// `width` scalars if that is less than a packet, and whole packets otherwise.
template <class Body>
EIGEN_ALWAYS_INLINE void for_pieces(One, Body&& body) {
  body(std::integral_constant<int, 1>{}, 0);
}

template <class Body>
void for_pieces(Index k, Body&& body) {
  for (Index first = 0; first < k;) {
    const Index packets = std::min<Index>((k - first) / kWidth, kMostPackets);
    const Index width = packets > 0 ? packets * kWidth : std::min<Index>(k - first, 4);
    unroll<kMostPackets>([&](auto i) {
      constexpr int kSize = (decltype(i)::value + 1) * kWidth;
      if (width == kSize) body(std::integral_constant<int, kSize>{}, first);
    });
    unroll<std::min(kWidth - 1, 4)>([&](auto i) {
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

// out[i] = sum of value * v[index] over line i.
template <class Width>
PYPREP_FLATTEN void gather_lines(const Compressed& m, Range lines, View v, Width k, MatrixMap out) {
  const Index last = m.stored - 1;
  m.visit([&](auto values, auto indices, auto starts) {
    for (Index i = lines.begin; i < lines.end; ++i) {
      for_pieces(k, [&](auto width, Index first) {
        constexpr int kSize = decltype(width)::value;
        const double* base = v.data + first;
        const auto term = [&](Index e) {
          prefetch_piece<kSize>(base + indices[std::min(e + kAhead, last)] * k);
          return double{values[e]} * Eigen::Map<const Piece<kSize>>(base + indices[e] * k);
        };
        Piece<kSize> even = Piece<kSize>::Zero(), odd = even;
        Index e = starts[i];
        const Index end = starts[i + 1];
        for (; kSize <= 4 && e + 4 <= end; e += 4) {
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
template <class Width>
PYPREP_FLATTEN void scatter_lines(const Compressed& m, Range lines, View v, Width k, double* out) {
  const Index last = m.stored - 1;
  m.visit([&](auto values, auto indices, auto starts) {
    for (Index i = lines.begin; i < lines.end; ++i) {
      for_pieces(k, [&](auto width, Index first) {
        constexpr int kSize = decltype(width)::value;
        const Piece<kSize> factor = Eigen::Map<const Piece<kSize>>(&v(i - lines.begin, first));
        double* base = out + first;
        const auto add = [=](Index e) {
          prefetch_piece<kSize>(base + indices[std::min(e + kAhead, last)] * k);
          Eigen::Map<Piece<kSize>>(base + indices[e] * k) += double{values[e]} * factor;
        };
        Index e = starts[i];
        const Index end = starts[i + 1];
        for (; kSize <= 4 && e + 4 <= end; e += 4) unroll<4>([&](auto u) { add(e + u); });
        for (; e < end; ++e) add(e);
      });
    }
  });
}

struct Owned {
  Matrix storage;  // Both arrays, so that a large one gets huge pages.
  double* values = nullptr;
  std::int64_t* indices = nullptr;
  std::vector<std::int64_t> starts;

  // Turns the counts in starts[1:] into positions, and makes room for the entries.
  void reserve() {
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    storage = allocate(starts.back(), 2, "a sparse matrix");
    values = storage.data();
    indices = reinterpret_cast<std::int64_t*>(values + starts.back());
  }
};

Table table_of(std::shared_ptr<Owned> data, Storage storage, Index line_length) {
  Table table;
  const Index lines = length(data->starts) - 1;
  table.storage = storage;
  table.rows = storage == Storage::kCsr ? lines : line_length;
  table.cols = storage == Storage::kCsr ? line_length : lines;
  table.compressed = {lines,
                      line_length,
                      data->starts.back(),
                      data->values,
                      data->indices,
                      data->starts.data(),
                      /*float32=*/false,
                      /*int64=*/true};
  table.owner = std::move(data);
  return table;
}

// The transpose of m, where index j becomes line line_of[j]. Line `count` is thrown away.
template <class Line>
std::shared_ptr<Owned> transpose(const Compressed& m, const std::vector<Line>& line_of,
                                 Index count) {
  auto out = std::make_shared<Owned>();
  out->starts.assign(count + 1, 0);
  const Partition parts(m.lines, 4 * m.mean_line_size(), 4 * volume(count));
  std::vector<Indices> cursors(parts.count());
  m.visit([&](auto values, auto indices, auto starts) {
    // Whether an entry is kept is unpredictable, so they are sifted without a branch first.
    const auto each_kept = [&](Index part, auto&& use) {
      Index kept[256];
      for (Index i = parts[part].begin; i < parts[part].end; ++i) {
        Range{starts[i], starts[i + 1]}.in_steps(256, [&](Range entries) {
          Index size = 0;
          for (Index e = entries.begin; e < entries.end; ++e) {
            kept[size] = e;
            size += line_of[indices[e]] != count;
          }
          for (Index s = 0; s < size; ++s) {
            use(i, kept[s], cursors[part][line_of[indices[kept[s]]]]);
          }
        });
      }
    };
    parallel_for(parts.count(), [&](Index part) {
      cursors[part].assign(count, 0);
      each_kept(part, [](Index, Index, Index& size) { ++size; });
    });
    Index position = 0;
    for (Index line = 0; line < count; ++line) {
      for (Indices& cursor : cursors) {
        out->starts[line + 1] += cursor[line];
        position += std::exchange(cursor[line], position);
      }
    }
    out->reserve();
    parallel_for(parts.count(), [&](Index part) {
      each_kept(part, [&](Index i, Index e, Index& cursor) {
        out->values[cursor] = values[e];
        out->indices[cursor++] = i;
      });
    });
  });
  return out;
}

}  // namespace

bool check_structure(const Compressed& m, Index capacity) {
  std::atomic<bool> duplicates{false};
  m.visit([&](auto, auto indices, auto starts) {
    if (starts[0] != 0 || starts[m.lines] > capacity ||
        !std::is_sorted(starts, starts + m.lines + 1)) {
      throw std::invalid_argument(
          "Malformed sparse matrix: indptr must start at 0, never decrease, and end within the "
          "stored entries.");
    }
    const Partition parts(m.lines, 2 + m.mean_line_size(), 0.02 * volume(m.line_length));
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

Matrix sparse_product(const Table& x, bool transposed, View v) {
  const Compressed& m = x.compressed;
  const Index k = v.cols;
  if (transposed == (x.storage == Storage::kCsc)) {
    Matrix out = allocate(m.lines, k, "a matrix product");
    for_ranges(Partition(m.lines, line_cost(m, k)),
               [&](Range lines) { gather_product(m, lines, v, rows_of(out, lines)); });
    return out;
  }
  if (m.lines == 0) return Matrix::Zero(m.line_length, k);
  // Each task sums into a result of its own, so their number is held down.
  const Partition parts(m.lines, line_cost(m, k), 0.8 * volume(m.line_length, k));
  return sum_ranges(parts, [&](Range lines) {
    Matrix out = allocate_zeros(m.line_length, k, "a matrix product");
    lines.in_steps(4096, [&](Range some) {
      check_interrupt();
      scatter_product(m, some, v.row_range(some), out.data());
    });
    return out;
  });
}

void gather_product(const Compressed& m, Range lines, View v, MatrixMap out) {
  v.cols == 1 ? gather_lines(m, lines, v, One{}, out) : gather_lines(m, lines, v, v.cols, out);
}

void scatter_product(const Compressed& m, Range lines, View v, double* out) {
  v.cols == 1 ? scatter_lines(m, lines, v, One{}, out) : scatter_lines(m, lines, v, v.cols, out);
}

Table sparse_columns(const Table& x, const Indices& columns) {
  const Index count = length(columns);
  if (x.storage == Storage::kCsr) {
    const auto with = [&](auto discard) {
      std::vector<decltype(discard)> line_of(x.cols, discard);
      for (Index j = 0; j < count; ++j) line_of[columns[j]] = static_cast<decltype(discard)>(j);
      return table_of(transpose(x.compressed, line_of, count), Storage::kCsc, x.rows);
    };
    // A narrow map stays in cache.
    return count < 65536 ? with(static_cast<std::uint16_t>(count)) : with(count);
  }
  auto out = std::make_shared<Owned>();
  x.compressed.visit([&](auto values, auto indices, auto starts) {
    out->starts = {0};
    for (const Index j : columns) out->starts.push_back(starts[j + 1] - starts[j]);
    out->reserve();
    for (Index j = 0; j < count; ++j) {
      const Index begin = starts[columns[j]], end = starts[columns[j] + 1];
      std::copy(values + begin, values + end, out->values + out->starts[j]);
      std::copy(indices + begin, indices + end, out->indices + out->starts[j]);
    }
  });
  return table_of(std::move(out), Storage::kCsc, x.rows);
}

void subtract_from_full_columns(Table& x, Array& shift) {
  Compressed& m = x.compressed;
  const bool csr = x.storage == Storage::kCsr;
  Array taken;
  m.visit([&](auto values, auto indices, auto starts) {
    Indices counts(x.cols);
    for (Index j = 0; !csr && j < x.cols; ++j) counts[j] = starts[j + 1] - starts[j];
    for (Index i = 0; csr && i < x.rows; ++i) {
      Index most = 0;
      for (Index e = starts[i]; e < starts[i + 1]; ++e) most = std::max(most, ++counts[indices[e]]);
      if (most <= i) return;
    }
    const Eigen::Map<const Eigen::Array<Index, Eigen::Dynamic, 1>> stored(counts.data(), x.cols);
    taken = (stored == x.rows).select(shift, 0);
    if ((taken == 0).all()) return;
    struct Copy {
      Matrix values;
      std::shared_ptr<const void> indices_owner;
    };
    auto copy = std::make_shared<Copy>(Copy{allocate(m.stored, 1, "a sparse matrix"), x.owner});
    for (Index line = 0; line < m.lines; ++line) {
      for (Index e = starts[line]; e < starts[line + 1]; ++e) {
        copy->values(e, 0) = values[e] - taken[csr ? indices[e] : line];
      }
    }
    shift -= taken;
    m.values = copy->values.data();
    m.float32 = false;
    x.owner = std::move(copy);
  });
}

Table csr_from_csc(const Table& x) {
  Indices line_of(x.rows);
  std::iota(line_of.begin(), line_of.end(), 0);
  return table_of(transpose(x.compressed, line_of, x.rows), Storage::kCsr, x.cols);
}

}  // namespace pyprep
