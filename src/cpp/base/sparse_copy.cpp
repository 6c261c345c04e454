#include "base/sparse_copy.h"

#include <numeric>
#include <utility>

#include "base/host.h"
#include "base/simd.h"
#include "base/sparse.h"

namespace pyprep {
namespace {

// A float64 CSR or CSC table with lines of the given sizes. fill(values, indices, starts) writes
// the entries, with indices as narrow as they can be.
template <class Fill>
Table make_table(Storage storage, const Indices& sizes, Index line_length, Fill&& fill) {
  const Index lines = length(sizes), stored = std::accumulate(sizes.begin(), sizes.end(), Index{0});
  Table table;
  table.storage = storage;
  table.rows = storage == Storage::kCsr ? lines : line_length;
  table.cols = storage == Storage::kCsr ? line_length : lines;
  const auto with = [&](auto position) {
    using Position = decltype(position);
    constexpr Index kPacked = sizeof(double) / sizeof(Position);
    // One block, so that a large one gets huge pages.
    const auto block = std::make_shared<Matrix>(
        allocate(stored + ceil_div(stored + lines + 1, kPacked), 1, "a sparse matrix"));
    auto *indices = reinterpret_cast<Position*>(block->data() + stored), *starts = indices + stored;
    starts[0] = 0;
    std::partial_sum(sizes.begin(), sizes.end(), starts + 1);
    fill(block->data(), indices, starts);
    table.compressed = {lines,
                        line_length,
                        stored,
                        block->data(),
                        indices,
                        starts,
                        /*float32=*/false,
                        /*int64=*/kPacked == 1};
    table.owner = block;
  };
  const bool narrow = std::max(stored, line_length) <= std::numeric_limits<std::int32_t>::max();
  narrow ? with(std::int32_t{}) : with(std::int64_t{});
  return table;
}

// The transpose of m, where index j becomes line line_of[j]. Line `count` is thrown away.
template <class Line>
Table transpose(const Compressed& m, const std::vector<Line>& line_of, Index count,
                Storage storage) {
  Table out;
  Indices sizes(count);
  const Partition parts = line_ranges(m, 4 * m.mean_line_size(), 4 * volume(count));
  std::vector<Indices> cursors(parts.count());
  m.visit([&](auto values, auto indices, auto starts) {
    // Whether an entry is kept is unpredictable, so they are sifted without a branch first.
    const auto each_batch = [&](Index part, auto&& use) {
      Index kept[256], lines[256];
      for (Index i = parts[part].begin; i < parts[part].end; ++i) {
        Range{starts[i], starts[i + 1]}.in_steps(256, [&](Range entries) {
          Index size = 0;
          for (Index e = entries.begin; e < entries.end; ++e) {
            kept[size] = e;
            lines[size] = line_of[indices[e]];
            size += lines[size] != count;
          }
          use(i, size, kept, lines, cursors[part].data());
        });
      }
    };
    parallel_for(parts.count(), [&](Index part) {
      cursors[part].assign(count, 0);
      each_batch(part, [](Index, Index size, const Index*, const Index* lines, Index* counts) {
        for (Index s = 0; s < size; ++s) ++counts[lines[s]];
      });
    });
    Index position = 0;
    for (Index line = 0; line < count; ++line) {
      for (Indices& cursor : cursors) {
        sizes[line] += cursor[line];
        position += std::exchange(cursor[line], position);
      }
    }
    out = make_table(storage, sizes, m.lines, [&](double* out_values, auto* out_indices, auto*) {
      const auto write = [=](Index i, Index size, const Index* kept, Index* lines, Index* cursor) {
        // Stores wait for their cache lines one by one, so those are asked for together first.
        for (Index s = 0; s < size; ++s) {
          lines[s] = cursor[lines[s]]++;
          simd::prefetch(out_values + lines[s]);
          simd::prefetch(out_indices + lines[s]);
        }
        for (Index s = 0; s < size; ++s) {
          out_values[lines[s]] = values[kept[s]];
          out_indices[lines[s]] = static_cast<std::decay_t<decltype(*out_indices)>>(i);
        }
      };
      parallel_for(parts.count(), [&](Index part) { each_batch(part, write); });
    });
  });
  return out;
}

}  // namespace

Table sparse_columns(const Table& x, const Indices& columns, const Table& copied,
                     const Indices& copied_columns) {
  // Where each column is to be had: a matrix with columns for lines, and a line of it.
  std::vector<std::pair<const Compressed*, Index>> sources;
  Indices missing;
  Table extracted;
  for (const Index j : columns) {
    const auto at = std::lower_bound(copied_columns.begin(), copied_columns.end(), j);
    if (x.storage == Storage::kCsc) {
      sources.emplace_back(&x.compressed, j);
    } else if (at != copied_columns.end() && *at == j) {
      sources.emplace_back(&copied.compressed, at - copied_columns.begin());
    } else {
      sources.emplace_back(&extracted.compressed, length(missing));
      missing.push_back(j);
    }
  }
  if (const Index count = length(missing); count > 0) {
    const auto with = [&](auto discard) {
      std::vector<decltype(discard)> line_of(x.cols, discard);
      for (Index j = 0; j < count; ++j) line_of[missing[j]] = static_cast<decltype(discard)>(j);
      return transpose(x.compressed, line_of, count, Storage::kCsc);
    };
    // A narrow map stays in cache.
    extracted = count < 65536 ? with(static_cast<std::uint16_t>(count)) : with(count);
    if (count == length(columns)) return extracted;
  }
  Indices sizes;
  for (const auto& source : sources) {
    source.first->visit([&](auto, auto, auto starts) {
      sizes.push_back(starts[source.second + 1] - starts[source.second]);
    });
  }
  const auto fill = [&](double* out_values, auto* out_indices, auto* out_starts) {
    const double line_cost = 10 + volume(out_starts[sizes.size()]) / volume(sizes.size() + 1);
    for_ranges(Partition(length(sizes), line_cost), [&](Range some) {
      for (Index j = some.begin; j < some.end; ++j) {
        sources[j].first->visit([&](auto values, auto indices, auto starts) {
          const Index begin = starts[sources[j].second];
          std::copy_n(values + begin, sizes[j], out_values + out_starts[j]);
          std::copy_n(indices + begin, sizes[j], out_indices + out_starts[j]);
        });
      }
    });
  };
  return make_table(Storage::kCsc, sizes, x.rows, fill);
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

Table in_other_format(const Table& x) {
  Indices line_of(x.compressed.line_length);
  std::iota(line_of.begin(), line_of.end(), 0);
  return transpose(x.compressed, line_of, length(line_of),
                   x.storage == Storage::kCsr ? Storage::kCsc : Storage::kCsr);
}

}  // namespace pyprep
