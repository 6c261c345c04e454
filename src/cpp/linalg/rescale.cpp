#include "linalg/rescale.h"

#include <cmath>

#include "base/parallel.h"
#include "base/reader.h"
#include "base/sparse.h"

// Input and output may be the same array, but never overlap otherwise.
#if defined(__clang__)
#define PYPREP_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#elif defined(__GNUC__)
#define PYPREP_INDEPENDENT _Pragma("GCC ivdep")
#else
#define PYPREP_INDEPENDENT __pragma(loop(ivdep))
#endif

namespace pyprep {
namespace {

constexpr double kLeastNorm = 1e-140;  // Between this and its inverse, squares stay in range.
constexpr double kEntryCost = 1.2;     // Mostly the first touch of the output.

template <class T>
bool writes_in_place(const Table& x, Strided<T> out) {
  return (x.sparse() ? x.compressed.values : x.groups[0].data) == static_cast<void*>(out.data);
}

// The four parts of a map as rows, repeated `fold` times so that short rows can be run together.
// Where x - center could overflow, both it and the divisor are halved.
struct Parts {
  Matrix values;
  bool halved = false;

  Parts(const AffineMap& map, Index fold) : values(4, map.inputs * fold) {
    const double* given[] = {map.center, map.divisor, map.factor, map.offset};
    const double absent[] = {0, 1, 1, -0.0};
    for (int part = 0; part < 4; ++part) {
      for (Index f = 0; f < fold; ++f) {
        double* to = &values(part, f * map.inputs);
        given[part] ? std::copy_n(given[part], map.inputs, to)
                    : std::fill_n(to, map.inputs, absent[part]);
      }
    }
    halved = (values.row(0).array().abs() > 1e290).any();
    if (halved) values.topRows(2) /= 2;
  }
};

// Returns the number of infinite inputs. `parts(i)` gives the map of entry i.
template <bool Clip, class S, class T, class PartsAt>
Index rescale_run(const S* x, T* out, Index count, Bounds clip, PartsAt parts) {
  std::conditional_t<sizeof(S) == 4, std::int32_t, std::int64_t> infinite = 0;
  PYPREP_INDEPENDENT
  for (Index i = 0; i < count; ++i) {
    infinite += std::abs(x[i]) == std::numeric_limits<S>::infinity();
    double y = (x[i] - parts(0, i)) / parts(1, i) * parts(2, i) + parts(3, i);
    if constexpr (Clip) y = y < clip.low ? clip.low : y > clip.high ? clip.high : y;
    out[i] = static_cast<T>(y);
  }
  return infinite;
}

template <bool Clip, class S, class T>
void rescale_dense(const Table& x, const Parts& parts, Index fold, Bounds clip, Strided<T> out) {
  const bool by_rows = out.col_stride == 1 && out.cols > 1;
  const View values = view(parts.values);
  ColumnMap halving;
  if (parts.halved) {
    halving = {Array::Zero(x.cols), Array::Constant(x.cols, 0.5), Array::Zero(x.cols)};
  }
  // Lines are rows or columns, whichever the output holds contiguously.
  const Index lines = by_rows ? x.rows : x.cols, line = by_rows ? x.cols : x.rows;
  const Index run = std::min<Index>(line, 4096), pieces = ceil_div(line, run);
  const Index step = round_up(std::max<Index>(1, 4096 / run), fold);
  const Index units = ceil_div(lines, step) * pieces;
  for_ranges(Partition(units, kEntryCost * volume(run, std::min(step, lines))), [&](Range task) {
    BlockReader<S> reader(x, &halving, by_rows ? Layout::kRowMajor : Layout::kColMajor);
    Index infinite = 0;
    for (Index unit = task.begin; unit < task.end; ++unit) {
      const Index first = unit / pieces * step, start = unit % pieces * run;
      const Range some{first, std::min(first + step, lines)},
          part{start, std::min(start + run, line)};
      if (!by_rows) {
        const auto block = reader.read(part, some);
        for (Index j = some.begin; j < some.end; ++j) {
          const double own[] = {values(0, j), values(1, j), values(2, j), values(3, j)};
          infinite += rescale_run<Clip>(block.col(j - first), out.col(j) + start, part.size(), clip,
                                        [=](int which, Index) { return own[which]; });
        }
        continue;
      }
      const auto block = reader.read(some, part);
      const Index together = block.row_stride == x.cols && out.row_stride == x.cols ? fold : 1;
      const double* own[] = {values.row(0) + start, values.row(1) + start, values.row(2) + start,
                             values.row(3) + start};
      some.in_steps(together, [&](Range rows) {
        infinite += rescale_run<Clip>(block.row(rows.begin - first), out.row(rows.begin) + start,
                                      part.size() * rows.size(), clip,
                                      [=](int which, Index i) { return own[which][i]; });
      });
    }
    if (infinite > 0) throw_infinity();
  });
}

template <class T>
void rescale_sparse(const Table& x, const AffineMap& map, Bounds clip, T* out) {
  const Compressed& m = x.compressed;
  const bool csr = x.storage == Storage::kCsr;
  const Array ones = Array::Ones(x.cols);
  const double* divisor = map.divisor ? map.divisor : ones.data();
  const double* factor = map.factor ? map.factor : ones.data();
  m.visit([&](auto values, auto indices, auto starts) {
    for_ranges(line_ranges(m, 2 + 2 * m.mean_line_size()), [&](Range lines) {
      for (Index line = lines.begin; line < lines.end; ++line) {
        const Index begin = starts[line], count = starts[line + 1] - begin;
        const auto run = [&](auto column_of) {
          return rescale_run<true>(
              values + begin, out + begin, count, clip, [=](int which, Index e) {
                return which == 1 ? divisor[column_of(e)] : which == 2 ? factor[column_of(e)] : 0.0;
              });
        };
        const Index infinite = csr ? run([=](Index e) { return indices[begin + e]; })
                                   : run([=](Index) { return line; });
        if (infinite > 0) throw_infinity();
      }
    });
  });
}

// NaN and infinity show in the L1 and L2 norms, and are added to the max norm.
template <class Run>
double norm_of(const Run& run, Norm norm) {
  if (run.size() == 0) return 0;
  if (norm == Norm::kL1) return run.abs().sum();
  if (norm == Norm::kL2) return std::sqrt(run.square().sum());
  return run.abs().maxCoeff() + (run * 0).sum();
}

template <class S, class T>
double normalize_run(const S* x, Index count, Norm norm, T* out) {
  const auto run =
      Eigen::Map<const Eigen::Array<S, Eigen::Dynamic, 1>>(x, count).template cast<double>();
  double size = norm_of(run, norm), unit = 1;
  if (!(size > kLeastNorm &&
        size < 1 / kLeastNorm)) {  // Zero, not finite, or squares out of range.
    if (run.isNaN().any()) throw_nan();
    unit = norm_of(run, Norm::kMax);
    if (!std::isfinite(unit)) throw_infinity();
    size = unit > 0 ? norm_of(run / unit, norm) : unit = 1;
    for (Index i = 0; i < count; ++i) out[i] = static_cast<T>(x[i] / unit / size);
    return size * unit;
  }
  PYPREP_INDEPENDENT
  for (Index i = 0; i < count; ++i) out[i] = static_cast<T>(x[i] / size);
  return size;
}

// Normalises some rows of a column-major table without transposing them. Returns false, having
// written nothing, if a row needs the care of normalize_run.
template <class T>
bool normalize_by_columns(const Table& x, Range rows, Norm norm, Strided<T> out,
                          Eigen::Ref<Array> norms) {
  BlockReader<double> reader(x, nullptr, Layout::kColMajor);
  const auto each_column = [&](auto&& visit) {
    Range{0, x.cols}.in_steps(16, [&](Range cols) {
      const View block = reader.read(rows, cols);
      for (Index j = 0; j < block.cols; ++j) {
        visit(cols.begin + j, Eigen::Map<const Array>(block.col(j), block.rows));
      }
    });
  };
  norms.setZero();
  each_column([&](Index, const auto& column) {
    if (norm == Norm::kL1) norms += column.abs();
    if (norm == Norm::kL2) norms += column.square();
    if (norm == Norm::kMax) norms = column.abs().max(norms) + (column + norms) * 0;
  });
  if (norm == Norm::kL2) norms = norms.sqrt();
  if (!(norms > kLeastNorm && norms < 1 / kLeastNorm).all()) return false;
  each_column([&](Index j, const auto& column) {
    Eigen::Map<Eigen::Array<T, Eigen::Dynamic, 1>>(out.col(j) + rows.begin, rows.size()) =
        (column / norms).template cast<T>();
  });
  return true;
}

}  // namespace

template <class T>
void rescale_columns(const Table& x, const AffineMap& map, Bounds clip, Strided<T> out) {
  if (x.entries() == 0) return;
  if (writes_in_place(x, out)) check_finite(x, Missing::kAllow);
  if (x.sparse()) return rescale_sparse(x, map, clip, out.data);
  const Index fold = x.cols < 64 && x.rows >= 256 ? 128 / x.cols / 4 * 4 + 4 : 1;
  const Parts parts(map, fold);
  const bool clips = clip.low > -kInfinity || clip.high < kInfinity;
  const auto run = [&](auto source) {
    using S = decltype(source);
    (clips ? rescale_dense<true, S, T> : rescale_dense<false, S, T>)(x, parts, fold, clip, out);
  };
  x.all_float32() ? run(T{}) : run(double{});
}

template <class T>
Array normalize_rows(const Table& x, Norm norm, Strided<T> out) {
  if (writes_in_place(x, out)) check_finite(x, Missing::kRefuse);
  Array norms(x.rows);
  const bool direct = x.sparse() || out.col_stride == 1;
  for_ranges(Partition(x.rows, 10 + 2 * x.entries() / volume(x.rows), 0, direct ? 1 : 128),
             [&](Range task) {
               if (x.sparse()) {
                 return x.compressed.visit([&](auto values, auto, auto starts) {
                   for (Index i = task.begin; i < task.end; ++i) {
                     norms[i] = normalize_run(values + starts[i], starts[i + 1] - starts[i], norm,
                                              out.data + starts[i]);
                   }
                 });
               }
               BlockReader<double> reader(x, nullptr, Layout::kRowMajor);
               const Index step = std::max<Index>(8, 4096 / x.cols);
               MatrixOf<T> buffer(direct ? 0 : std::min(step, task.size()), x.cols);
               const auto by_rows = [&](Range rows) {
                 const View block = reader.read(rows, {0, x.cols});
                 const Strided<T> to = direct ? out.row_range(rows) : target(buffer);
                 for (Index i = 0; i < block.rows; ++i) {
                   norms[rows.begin + i] = normalize_run(block.row(i), x.cols, norm, to.row(i));
                 }
                 for (Index j = 0; !direct && j < x.cols; ++j) {
                   for (Index i = 0; i < block.rows; ++i) out(rows.begin + i, j) = buffer(i, j);
                 }
               };
               task.in_steps(512, [&](Range rows) {
                 if (direct || !normalize_by_columns(x, rows, norm, out,
                                                     norms.segment(rows.begin, rows.size())))
                   rows.in_steps(step, by_rows);
               });
             });
  return norms;
}

template void rescale_columns(const Table&, const AffineMap&, Bounds, Strided<float>);
template void rescale_columns(const Table&, const AffineMap&, Bounds, Strided<double>);
template Array normalize_rows(const Table&, Norm, Strided<float>);
template Array normalize_rows(const Table&, Norm, Strided<double>);

}  // namespace pyprep
