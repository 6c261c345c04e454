#include "linalg/design.h"

#include <cmath>

#include "base/host.h"
#include "base/parallel.h"
#include "base/product.h"
#include "base/sparse.h"
#include "base/sparse_copy.h"

namespace pyprep {
namespace {

Vector column_sums(View u) {
  return sum_ranges(Partition(u.rows, 0.3 * volume(u.cols), 0, 16), [&](Range rows) {
    Vector sums = Vector::Zero(u.cols);
    add_column_sums(Eigen::Map<const Matrix>(u.row(rows.begin), rows.size(), u.cols), sums.data());
    return sums;
  });
}

}  // namespace

// A v is X (or the mapped X) times `weights`, plus `constant` in every row.
template <class T>
struct Design::Factor {
  RightOperand<T> weights;
  Eigen::RowVectorXd constant;

  void finish(MatrixMap block) const {
    if (constant.size() > 0) add_to_rows(block, constant);
  }
};

Design::Design(Table x, ColumnMap map, bool mild, Array row_scale)
    : x_(std::move(x)),
      map_(std::move(map)),
      implicit_(!map_.empty() && (mild || x_.sparse())),
      row_scale_(std::move(row_scale)) {
  if (implicit_ && !mild) subtract_from_full_columns(x_, map_.shift);
}

Design Design::standardized(Table x, const Moments& moments, bool center, const Array& scale,
                            const double* weights) {
  ColumnMap map{Array::Zero(x.cols), scale, Array::Zero(x.cols)};
  bool mild = true;
  for (Index j = 0; j < x.cols; ++j) {
    const ColumnMoments& m = moments[j];
    // Without branches, since a sparse table's empty columns come at random.
    const bool used = (scale[j] != 0) & ((!center) | (m.deviation != 0)), shifted = used & center;
    map.scale[j] *= used;
    map.shift[j] = m.mean * shifted;
    map.offset[j] = -m.mean_low * shifted * scale[j];
    mild &= (!used) | ((scale[j] > 1e-100) & (scale[j] < 1e100));
    mild &= (!shifted) | (std::abs(m.mean) <= 64 * m.deviation);
  }
  Array row_scale;
  if (weights) row_scale = Eigen::Map<const Array>(weights, x.rows).sqrt();
  // The mean row must not be much longer than the centred ones, and no product leave the range.
  const bool small = x.all_float32() && !x.sparse() &&
                     (map.shift * map.scale).square().sum() <=
                         4 * (column_spread(moments, center) * map.scale).square().sum() &&
                     (map.scale == 0 || (map.scale > 1e-15 && map.scale < 1e15)).all();
  Design a(std::move(x), std::move(map), mild, std::move(row_scale));
  a.implicit_in_float32_ = small;
  return a;
}

Design Design::dense_copy(const Indices& columns) const {
  const ColumnMap map = map_.select(columns);
  const Table chosen = x_.select(columns);
  Matrix copy = allocate(chosen.cols, rows(), "a copy of some columns");
  // A few rows at a time, so that each cache line of a row-major X is fetched once.
  const Index step = x_.row_major() ? 64 : 4096;
  for_ranges(Partition(rows(), 2 * volume(chosen.cols), 0, 64), [&](Range task) {
    task.in_steps(step, [&](Range some) {
      copy_block(chosen, map, some, {0, chosen.cols}, target(copy).transposed().row_range(some));
    });
  });
  return Design(Table::owning(std::move(copy), /*transposed=*/true));
}

bool Design::reads_in_place(Index k) const {
  const Range all_rows{0, rows()}, all_cols{0, cols()};
  if (reads_float32(k)) return borrow_block<float>(x_, all_rows, all_cols).data;
  return (implicit_ || map_.empty()) && borrow_block<double>(x_, all_rows, all_cols).data;
}

template <class T>
Design::Factor<T> Design::right_factor(View v) const {
  const Index line = x_.row_major() ? cols() : 0;
  if (!x_.sparse() && !maps_factor<T>()) return {{v, line}, {}};
  Matrix scaled = allocate(v.rows, v.cols, "a matrix product");
  const auto scale_range = [&](Range r) -> Eigen::RowVectorXd {
    auto block = rows_of(scaled, r);
    block = v.row_range(r).eigen();
    return maps_factor<T>() ? map_factor(r, block) : Eigen::RowVectorXd();
  };
  auto constant = sum_ranges(Partition(v.rows, 1.5 * volume(v.cols), 0, 16), scale_range);
  if constexpr (std::is_same_v<T, double>) {
    if (x_.sparse()) return {RightOperand<T>(std::move(scaled)), std::move(constant)};
  }
  return {{view(scaled), line}, std::move(constant)};
}

void Design::scale_rows(Range rows, MatrixMap block) const {
  if (row_scale_.size() == 0) return;
  block = row_scale_.segment(rows.begin, rows.size()).matrix().asDiagonal() * block;
}

// Turns some rows of v into those to multiply X by, and returns what A v then lacks in every row.
Eigen::RowVectorXd Design::map_factor(Range r, MatrixMap block) const {
  const auto scale = map_.scale.segment(r.begin, r.size());
  const Vector zero_maps_to =
      map_.offset.segment(r.begin, r.size()) - map_.shift.segment(r.begin, r.size()) * scale;
  Eigen::RowVectorXd constant = zero_maps_to.transpose() * block;
  if (block.cols() == 1) {
    flat(block) *= scale;
  } else {
    block = scale.matrix().asDiagonal() * block;
  }
  return constant;
}

// Turns some rows of X' u into those of A' u, given the sums of u.
void Design::map_transposed(Range r, MatrixMap block, const Vector& sums) const {
  const auto scale = map_.scale.segment(r.begin, r.size());
  const auto shift = map_.shift.segment(r.begin, r.size());
  const auto offset = map_.offset.segment(r.begin, r.size());
  if (block.cols() == 1) {
    flat(block) = (flat(block) - shift * sums[0]) * scale + offset * sums[0];
    return;
  }
  for (Index j = 0; j < r.size(); ++j) {
    block.row(j) = block.row(j) * scale[j] + (offset[j] - shift[j] * scale[j]) * sums.transpose();
  }
}

void Design::map_transposed(Matrix& product, const Vector& sums) const {
  for_ranges(product.rows(), volume(product.cols()),
             [&](Range r) { map_transposed(r, rows_of(product, r), sums); });
}

template <class S, class T>
void Design::tiled_product(bool transposed, Strided<const T> v, Index k, bool mapped,
                           const Sink& sink) const {
  const Index outer = transposed ? cols() : rows(), inner = transposed ? rows() : cols();
  // Tiles are long in the direction in which X is contiguous.
  const bool inner_contiguous = x_.row_major() != transposed;
  // Against a narrow v, reading takes the time, and the processor follows only a few long lines.
  const bool along_outer = !inner_contiguous && runs_along_line<T>(k, std::min(outer, 2 * inner));
  const bool streams =
      along_outer || (!inner_contiguous && k >= 4 && k <= 16 && !(mapped && sizeof(T) == 4));
  const Index longest = k < 4 || (inner_contiguous && k <= 24) ? 2048 : streams ? 1024 : 256;
  const Index run = std::min(inner_contiguous ? inner : outer, longest);
  const Index across =
      streams ? 128 / Index{sizeof(T)} : std::min<Index>(round_up(kBlockSize / run, 24), 768);
  const Index inner_step = inner_contiguous ? run : across;
  // Blocks of the result stay in cache too, unless that would mean repacking a large v often.
  const Index most_rows = round_up(std::max(2 * kBlockSize / k, std::min<Index>(inner, 256)), 24);
  const Index outer_step = std::min(
      most_rows, inner_contiguous ? across
                                  : std::min<Index>(run, std::max<Index>(streams ? longest : 256,
                                                                         kBlockSize / inner)));
  const auto add = [&](BlockReader<S>& reader, Range some, Range inner_range, MatrixMap out) {
    add_to(target(out), along_outer, [&](Strided<double> sums) {
      inner_range.in_steps(inner_step, [&](Range part) {
        const auto tile =
            transposed ? reader.read(part, some).transposed() : reader.read(some, part);
        multiply_add(sums, tile, v.row_range(part));
      });
    });
  };
  const ColumnMap* map = mapped ? &map_ : nullptr;
  const double entry_cost = kReadCost + volume(k) * kMultiplyCost<T>;
  const Partition by_outer(outer, entry_cost * volume(inner) + volume(k), 0, outer_step);
  if (by_outer.count() >= 16 || outer >= inner) {
    return for_ranges(by_outer, [&](Range task) {
      BlockReader<S> reader(x_, map);
      Matrix buffer(std::min(outer_step, task.size()), k);
      task.in_steps(outer_step, [&](Range some) {
        auto block = rows_of(buffer, {0, some.size()});
        block.setZero();
        add(reader, some, {0, inner}, block);
        sink(some, block);
      });
    });
  }
  const Partition by_inner(inner, entry_cost * volume(outer), volume(outer, k), inner_step);
  Matrix total = sum_ranges(by_inner, [&](Range task) {
    BlockReader<S> reader(x_, map);
    Matrix part = Matrix::Zero(outer, k);
    Range{0, outer}.in_steps(inner_contiguous ? outer_step : run,
                             [&](Range some) { add(reader, some, task, rows_of(part, some)); });
    return part;
  });
  sink({0, outer}, rows_of(total, {0, outer}));
}

template <class T>
void Design::times(View v, const Sink& sink) const {
  if constexpr (std::is_same_v<T, float>) {
    if (x_.sparse()) return times<double>(v, sink);
  }
  const Factor<T> factor = right_factor<T>(v);
  const Index k = v.cols;
  const auto finish = [&](Range rows, MatrixMap block) {
    factor.finish(block);
    scale_rows(rows, block);
    sink(rows, block);
  };
  if constexpr (std::is_same_v<T, double>) {
    if (x_.sparse()) {
      const bool csr = x_.storage == Storage::kCsr;
      Matrix whole = csr ? Matrix() : sparse_product(x_, false, factor.weights.view());
      const double row_cost = csr ? round_trip_cost(k) / volume(2, rows()) : volume(k);
      return for_ranges(rows(), row_cost, [&](Range task) {
        Matrix buffer(csr ? std::min<Index>(256, task.size()) : 0, k);
        task.in_steps(256, [&](Range some) {
          auto block = csr ? rows_of(buffer, {0, some.size()}) : rows_of(whole, some);
          if (csr) gather_product(x_.compressed, some, factor.weights.view(), block);
          finish(some, block);
        });
      });
    }
    if (reads_float32(k)) {
      return tiled_product<float>(false, factor.weights.view(), k, false, finish);
    }
  }
  tiled_product<T>(false, factor.weights.view(), k, factor.constant.size() == 0, finish);
}

template void Design::times<float>(View, const Sink&) const;
template void Design::times<double>(View, const Sink&) const;

template <class T>
Matrix Design::times(View v) const {
  Matrix out = allocate(rows(), v.cols, "a matrix product");
  times<T>(v, [&](Range rows, MatrixMap block) { rows_of(out, rows) = block; });
  return out;
}

template Matrix Design::times<double>(View) const;

template <class T>
Matrix Design::transposed_times(View u) const {
  if (std::is_same_v<T, float> && x_.sparse()) return transposed_times(u);
  Matrix copy;
  if (row_scale_.size() > 0 || u.col_stride != 1 || u.row_stride != u.cols) {
    copy = u.eigen();
    scale_rows({0, rows()}, rows_of(copy, {0, rows()}));
    u = view(copy);
  }
  Matrix out;
  if (x_.sparse()) {
    out = sparse_product(x_, true, u);
  } else {
    out = allocate(cols(), u.cols, "a matrix product");
    const Sink keep = [&](Range cols, MatrixMap block) { rows_of(out, cols) = block; };
    const Index line = x_.row_major() ? 0 : rows();
    if (std::is_same_v<T, float> || runs_along_line<T>(u.cols, line)) {
      tiled_product<T>(true, RightOperand<T>(u, line).view(), u.cols, !maps_factor<T>(), keep);
    } else if (reads_float32(u.cols)) {
      tiled_product<float>(true, u, 1, false, keep);
    } else {
      tiled_product<double>(true, u, u.cols, !implicit_, keep);
    }
  }
  if (maps_factor<T>()) map_transposed(out, column_sums(u));
  return out;
}

template Matrix Design::transposed_times<double>(View) const;

template <class T>
Design::RoundTrip Design::round_trip(View v, Index sum_count, const Link& link,
                                     bool send_back) const {
  constexpr bool kNarrow = std::is_same_v<T, float>;
  if (kNarrow && x_.sparse()) return round_trip(v, sum_count, link, send_back);
  const Index k = v.cols, p = cols();
  const bool along_rows = !x_.sparse() && x_.row_major() && runs_along_line<T>(k, p);
  const Index shortest = !x_.row_major()                            ? 256
                         : along_rows                               ? 24
                         : k == 1                                   ? 8
                         : !kNarrow && simd::fills_one_packet<T>(k) ? 16
                         : k < 16                                   ? 48
                                                                    : 96;
  const bool csr = x_.storage == Storage::kCsr;
  const Index step =
      csr ? 32 : std::clamp<Index>(kBlockSize / 2 / (p + 2 * k) / 8 * 8, shortest, 1024);
  // The two products share a pass if what they touch stays in cache between them.
  const bool fused = x_.sparse() ? csr && p * k <= 8 * kBlockSize
                                 : step * p <= 32 * kBlockSize && (rows() >= 4 * step || p <= 1024);
  if (!fused) {
    Matrix forward = times<T>(v);
    const Partition parts(rows(), volume(k) + 0.05 * volume(sum_count), volume(sum_count), 16);
    Vector sums = sum_ranges(parts, [&](Range task) {
      Vector part = Vector::Zero(sum_count);
      task.in_steps(256, [&](Range some) { link(some, rows_of(forward, some), part); });
      return part;
    });
    return {send_back ? transposed_times<T>(view(forward)) : Matrix(), std::move(sums), {}};
  }

  const Factor<T> factor = right_factor<T>(v);
  const Index back_rows = send_back ? p : 0;
  const Partition parts(rows(), round_trip_cost(k) / volume(rows()),
                        volume(back_rows, k) + volume(sum_count), std::min<Index>(step, 32));
  const auto run = [&](auto source, Range task) {
    using S = decltype(source);
    RoundTrip part{Matrix::Zero(back_rows, k), Vector::Zero(sum_count), Vector::Zero(k)};
    BlockReader<S> reader(x_, maps_factor<T>() ? nullptr : &map_);
    Matrix buffer(std::min(step, task.size()), k);
    const auto visit = [&](Range some, Strided<double> product) {
      const auto tile = csr ? Strided<const S>{} : reader.read(some, {0, p});
      auto block = rows_of(buffer, {0, some.size()});
      if (csr) {
        if constexpr (!kNarrow) gather_product(x_.compressed, some, factor.weights.view(), block);
      } else {
        block.setZero();
        multiply_add(target(block), tile, factor.weights.view());
      }
      factor.finish(block);
      scale_rows(some, block);
      link(some, block, part.sums);
      if (!send_back) return;
      scale_rows(some, block);
      if (csr) {
        scatter_product(x_.compressed, some, view(block), product.data);
      } else if constexpr (kNarrow) {
        multiply_add(product, tile.transposed(), RightOperand<T>(view(block), 0).view());
      } else {
        multiply_add(product, tile.transposed(), view(block));
      }
      if (maps_factor<T>()) add_column_sums(block, part.sent.data());
    };
    add_to(target(part.product), along_rows, [&](Strided<double> product) {
      task.in_steps(step, [&](Range some) { visit(some, product); });
    });
    return part;
  };
  const bool float32 = reads_float32(k);
  RoundTrip total =
      sum_ranges(parts, [&](Range task) { return float32 ? run(float{}, task) : run(T{}, task); });
  if (maps_factor<T>()) map_transposed(total.product, total.sent);
  return total;
}

template Design::RoundTrip Design::round_trip<double>(View, Index, const Link&, bool) const;

template <class T>
Matrix Design::gram_times(bool of_rows, View v) const {
  if (of_rows) return times<T>(view(transposed_times<T>(v)));
  return round_trip<T>(v, 0, [](Range, MatrixMap, Vector&) {}).product;
}

template Matrix Design::gram_times<float>(bool, View) const;
template Matrix Design::gram_times<double>(bool, View) const;

// A copy for products alone. One in CSC leaves out the columns of zeros, which hashing makes many.
Design Design::in_other_storage() const {
  const Indices used =
      x_.storage == Storage::kCsr && moments_ ? nonzero_columns(*moments_) : Indices();
  if (used.empty()) return Design(in_other_format(x_), map_, true, row_scale_);
  return Design(sparse_columns(x_, used), map_.select(used), true, row_scale_);
}

// A sparse product is fastest in one sweep along the lines of the side that is summed over, since
// only the shorter side is then reached out of order.
std::function<Matrix(View)> Design::gram_operator(bool of_rows) const {
  const bool turns = (x_.storage == Storage::kCsr) == of_rows;
  const bool oblong = std::max(rows(), cols()) >= 3 * std::min(rows(), cols());
  const bool gains = turns ? oblong && can_spare(16 * x_.entries()) : of_rows;
  if (!x_.sparse() || !implicit_ || !gains) {
    return [this, of_rows](View v) { return gram_times(of_rows, v); };
  }
  Design a = turns ? in_other_storage() : *this;
  if (!of_rows) return [a = std::move(a)](View v) { return a.gram_times(false, v); };
  Table lines = a.x_;
  std::swap(lines.rows, lines.cols);
  lines.storage = Storage::kCsr;
  return [a = std::move(a), transpose = Design(std::move(lines))](View v) {
    const Range all{0, a.rows()};
    Matrix u = v.eigen();
    a.scale_rows(all, rows_of(u, all));
    const Vector totals = column_sums(view(u));
    RoundTrip trip =
        transpose.round_trip(view(u), v.cols, [&](Range some, MatrixMap block, Vector& constant) {
          a.map_transposed(some, block, totals);
          constant += a.map_factor(some, block);
        });
    add_to_rows(rows_of(trip.product, all), trip.sums);
    a.scale_rows(all, rows_of(trip.product, all));
    return std::move(trip.product);
  };
}

double Design::round_trip_cost(Index k) const {
  const double entry = x_.sparse() ? 1.5 + 0.6 * volume(k) : kReadCost + 2 * narrow_product_cost(k);
  return x_.entries() * entry + 2 * volume(rows() + cols(), k);
}

double Design::gram_times_cost(bool of_rows, Index k, bool float32) const {
  if (float32) {
    // One of the two products hides behind the reading.
    const double products = 1.2 * kMultiplyCost<float> * volume(round_up(k, 4));
    return x_.entries() * (kReadCost / 2 * (1 + of_rows) + products) + volume(rows() + cols(), k);
  }
  // A dense X may be read twice, and widened each time.
  const double extra = x_.sparse() ? 0 : 0.3 * (of_rows + (1 + of_rows) * x_.all_float32());
  return round_trip_cost(k) + extra * x_.entries();
}

Array column_spread(const Moments& moments, bool center) {
  Array spread(moments.size());
  for (Index j = 0; j < spread.size(); ++j) {
    spread[j] = center ? moments[j].deviation : std::hypot(moments[j].mean, moments[j].deviation);
  }
  return spread;
}

}  // namespace pyprep
