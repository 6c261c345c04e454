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

template <class T>
std::optional<Summary> in_one_pass(const Table& x) {
  Matrix few(kGuessRows, x.cols);
  gather_rows(x, ColumnMap{}, stratified_rows(x.rows, kGuessRows).data(), target(few));
  const Moments guess = column_moments(Table::of(view(few)), nullptr, Missing::kRefuse);
  if (may_lie_on_lattice(x, guess, std::is_same_v<T, float>)) return std::nullopt;
  ColumnMap map{Array(x.cols), Array(x.cols), Array::Zero(x.cols)};
  for (Index j = 0; j < x.cols; ++j) {
    const ColumnMoments& m = guess[j];
    map.scale[j] = inverse_unit(m.deviation > 0 ? m.deviation : std::abs(m.mean));
    // An origin with few digits is subtracted without rounding.
    const double grain = 4096 * map.scale[j];
    map.shift[j] = m.deviation > 0 ? std::rint(m.mean * grain) / grain : m.mean;
  }
  const RowSource<T> source = [&](Range rows, Strided<T> out) {
    copy_block(x, map, rows, {0, x.cols}, out);
  };
  Scatter sums = scatter_with_sums(x.rows, x.cols, x.row_major() && x.cols > 8, source);
  if (!sums.products.allFinite()) return std::nullopt;

  const double n = volume(x.rows);
  const Array steps = sums.sums / n, squares = sums.products.diagonal() / n;
  const Array deviations = standardize(sums, x.rows);
  Summary summary{Moments(x.cols), {std::move(sums.products), std::is_same_v<T, float>}};
  Indices silent;  // Constant, or with squares that vanished.
  for (Index j = 0; j < x.cols; ++j) {
    ColumnMoments& m = summary.moments[j];
    m = {n, 0, 0, deviations[j] / map.scale[j], -kInfinity, kInfinity};
    m.set_mean(map.shift[j], steps[j] / map.scale[j]);
    if (squares[j] == 0) {
      silent.push_back(j);
    } else if (!(squares[j] > 1e-20 && std::abs(steps[j]) <= deviations[j] &&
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

}  // namespace

Summary summarize(const Table& x, const double* weights, Index axes, bool float32) {
  // A few axes of a wider table are found without its exact products.
  const bool wanted = x.cols < 64 || (4 * axes >= x.cols && x.cols <= 1024);
  if (wanted && !x.sparse() && !weights && x.rows >= std::max<Index>(4096, x.cols)) {
    const bool pays = x.cols >= 24 && scatter_cost(x.rows, x.cols, false) > 1e6;
    auto summary = float32 && pays ? in_one_pass<float>(x) : in_one_pass<double>(x);
    if (summary) return std::move(*summary);
  }
  return {column_moments(x, weights, Missing::kRefuse), {}};
}

}  // namespace pyprep
