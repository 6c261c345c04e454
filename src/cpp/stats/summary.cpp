// Products are summed about an origin guessed from a few rows. The sums then show whether the guess
// cost digits or range; if so they are thrown away, and the moments are taken first after all.
#include "stats/summary.h"

#include <optional>

#include "base/random.h"
#include "base/reader.h"
#include "stats/lattice.h"
#include "stats/scatter.h"

namespace pyprep {
namespace {

constexpr Index kGuessRows = 64;

// Brings the columns near zero and unit size. An origin with few digits is subtracted without
// rounding.
ColumnMap rough_standardization(const Moments& guess) {
  const Index p = length(guess);
  ColumnMap map{Array(p), Array(p), Array::Zero(p)};
  for (Index j = 0; j < p; ++j) {
    const ColumnMoments& m = guess[j];
    map.scale[j] = inverse_unit(m.deviation > 0 ? m.deviation : std::abs(m.mean));
    const double grain = 4096 * map.scale[j];
    map.shift[j] = m.deviation > 0 ? std::rint(m.mean * grain) / grain : m.mean;
  }
  return map;
}

template <class T>
Scatter mapped_scatter(const Table& x, const ColumnMap& map) {
  const RowSource<T> source = [&](Range rows, Strided<T> out) {
    copy_block(x, map, rows, {0, x.cols}, out);
  };
  return scatter_with_sums(x.rows, x.cols, x.row_major() && x.cols > 8, source);
}

// From the sums of the mapped table. No mean may lie more than `most_deviations` from the origin.
std::optional<Summary> summary_of(const Table& x, const ColumnMap& map, Scatter sums, bool float32,
                                  double most_deviations) {
  if (!sums.products.allFinite()) return std::nullopt;
  const double n = volume(x.rows);
  const Array steps = sums.sums / n, squares = sums.products.diagonal() / n;
  const Array deviations = standardize(sums, x.rows);
  Summary summary{Moments(x.cols), {std::move(sums.products), float32}};
  Indices silent;  // Constant, or with squares that vanished.
  for (Index j = 0; j < x.cols; ++j) {
    ColumnMoments& m = summary.moments[j];
    m = {n, 0, 0, deviations[j] / map.scale[j], -kInfinity, kInfinity};
    m.set_mean(map.shift[j], steps[j] / map.scale[j]);
    if (squares[j] == 0) {
      silent.push_back(j);
    } else if (!(squares[j] > 1e-20 && std::abs(steps[j]) <= most_deviations * deviations[j] &&
                 std::isfinite(m.mean + m.deviation))) {
      return std::nullopt;
    }
  }
  const Moments checked = column_moments(x.select(silent), nullptr, Missing::kRefuse);
  for (Index s = 0; s < length(silent); ++s) {
    if (checked[s].min != checked[s].max) return std::nullopt;
    summary.moments[silent[s]] = checked[s];
  }
  return summary;
}

std::optional<Summary> in_one_pass(const Table& x, Index axes, bool float32) {
  // Beyond these widths, so few axes are found sooner without the table's own products.
  const bool in_floats = x.cols <= std::min<Index>((float32 ? 700 : 100) + 9 * axes, 1024);
  const bool in_integers = x.cols <= std::min<Index>(64 * (axes + 12), 2048);
  if (!in_floats && !in_integers) return std::nullopt;
  Matrix few(kGuessRows, x.cols);
  gather_rows(x, ColumnMap{}, stratified_rows(x.rows, kGuessRows).data(), target(few));
  const Moments guess = column_moments(Table::of(view(few)), nullptr, Missing::kRefuse);
  float32 &= x.cols >= 24 && scatter_cost(x.rows, x.cols, false) > 1e6;
  if (may_lie_on_lattice(x, guess, float32)) {
    const ColumnMap map{few.colwise().mean().array().rint(), Array::Ones(x.cols),
                        Array::Zero(x.cols)};
    auto sums = scatter_of_whole_numbers(x, map);
    return sums ? summary_of(x, map, std::move(*sums), false, 8) : std::nullopt;
  }
  if (!in_floats) return std::nullopt;
  const ColumnMap map = rough_standardization(guess);
  return summary_of(x, map, (float32 ? mapped_scatter<float> : mapped_scatter<double>)(x, map),
                    float32, 1);
}

}  // namespace

Summary summarize(const Table& x, const double* weights, Index axes, bool float32) {
  if (!x.sparse() && !weights && x.rows >= std::max<Index>(4096, x.cols)) {
    if (auto summary = in_one_pass(x, axes, float32)) return std::move(*summary);
  }
  return {column_moments(x, weights, Missing::kRefuse), {}};
}

}  // namespace pyprep
