// Blocked as in Dongarra, Hammarling and Sorensen (1989).
#include "linalg/tridiagonal.h"

#include <cmath>
#include <tuple>
#include <utility>

#include "base/parallel.h"
#include "base/product.h"
#include "base/simd.h"

namespace pyprep {
namespace {

using simd::unroll;

constexpr Index kPanel = 24;
constexpr Index kBackBlock = 48;

// Adds to y what Count rows of the upper triangle, from `first`, contribute to a v. Each entry is
// read once, and used both in its row and in its column.
template <int Count>
void add_symmetric_rows(View a, Index first, const double* v, double* y) {
  constexpr int kStep = simd::kWidth<double>;
  const double* rows[Count];
  simd::Packet<double> sums[Count], factors[Count];
  unroll<Count>([&](auto r) {
    rows[r] = a.row(first + r);
    sums[r] = simd::broadcast(0.0);
    factors[r] = simd::broadcast(v[first + r]);
  });
  const Index bulk = first + Count + (a.cols - first - Count) % kStep;
  for (Index j = bulk; j < a.cols; j += kStep) {
    const auto along = simd::load(v + j);
    auto across = simd::load(y + j);
    unroll<Count>([&](auto r) {
      const auto entries = simd::load(rows[r] + j);
      sums[r] = simd::pmadd(entries, along, sums[r]);
      across = simd::pmadd(entries, factors[r], across);
    });
    simd::store(y + j, across);
  }
  unroll<Count>([&](auto r) {
    const Index i = first + r;
    double sum = simd::predux(sums[r]) + rows[r][i] * v[i];
    for (Index j = i + 1; j < bulk; ++j) {
      sum += rows[r][j] * v[j];
      y[j] += rows[r][j] * v[i];
    }
    y[i] += sum;
  });
}

// For b = a - sum of (v w' + w v') over the pairs of rows (v, w): returns b x, and the first row of
// b - a. Only the upper triangle of a is read.
Matrix pending_products(View a, View pairs, const double* x) {
  using Row = Eigen::Map<const Eigen::RowVectorXd>;
  const Index size = a.rows, tasks = size < 192 ? 1 : size < 1200 ? 2 : 8;
  Matrix parts(2 * tasks, round_up(size, 8));
  // Equal areas of the triangle.
  const auto edge = [&](Index t) {
    return size - static_cast<Index>(volume(size) * std::sqrt(1 - volume(t) / volume(tasks)));
  };
  parallel_for(tasks, [&](Index t) {
    auto own = rows_of(parts, {2 * t, 2 * t + 2});
    own.setZero();
    const Range rows{edge(t), edge(t + 1)};
    const Index groups = rows.size() / 4;
    for (Index g = 0; g < groups; ++g) {
      // Each step starts with the rows that the last one left in cache.
      const Index group = size % 2 ? groups - 1 - g : g;
      add_symmetric_rows<4>(a, rows.begin + 4 * group, x, own.data());
    }
    for (Index i = rows.begin + 4 * groups; i < rows.end; ++i) {
      add_symmetric_rows<1>(a, i, x, own.data());
    }
    for (Index pair = 2 * t; pair < pairs.rows; pair += 2 * tasks) {
      const Row v(pairs.row(pair), size), w(pairs.row(pair + 1), size);
      own.row(0).head(size) -= w.dot(Row(x, size)) * v + v.dot(Row(x, size)) * w;
      own.row(1).head(size) -= w[0] * v + v[0] * w;
    }
  });
  for (Index t = 1; t < tasks; ++t) rows_of(parts, {0, 2}) += rows_of(parts, {2 * t, 2 * t + 2});
  return parts;
}

// Replaces x by v, with v[0] = 1, such that (I - tau v v') x = (beta, 0, ...).
std::pair<double, double> make_reflector(Eigen::Map<Vector> x) {
  const double head = std::exchange(x[0], 1), rest = x.tail(x.size() - 1).squaredNorm();
  if (rest < 1e-290) return {0, head};
  const double beta = -std::copysign(std::sqrt(head * head + rest), head);
  x.tail(x.size() - 1) /= head - beta;
  return {(beta - head) / beta, beta};
}

}  // namespace

Tridiagonal::Tridiagonal(Matrix a)
    : a_(std::move(a)),
      diagonal_(a_.rows()),
      off_diagonal_(Vector::Zero(a_.rows())),
      taus_(a_.rows()) {
  const Index last = a_.rows() - 1;
  Range{0, last}.in_steps(kPanel, [&](Range panel) { reduce_panel(panel); });
  diagonal_[last] = a_(last, last);
}

// Each step changes the rest of the matrix by -(v w' + w v'). Within a panel those changes are only
// recorded, as pairs of rows, and applied to the one row and the one product that a step needs.
void Tridiagonal::reduce_panel(Range panel) {
  const Index n = a_.rows();
  Matrix pairs(2 * panel.size(), n);
  for (Index j = panel.begin; j < panel.end; ++j) {
    const Range done{0, 2 * (j - panel.begin)}, rest{j + 1, n};
    diagonal_[j] = a_(j, j);
    auto v = a_.row(j).tail(rest.size());
    std::tie(taus_[j], off_diagonal_[j]) = make_reflector({v.data(), v.size()});
    const Matrix products =
        pending_products(view(a_).block(rest, rest), view(pairs).block(done, rest), v.data());
    auto w = pairs.row(done.end + 1).tail(rest.size());
    w = taus_[j] * products.row(0).head(rest.size());
    w -= taus_[j] / 2 * w.dot(v) * v;
    pairs.row(done.end).tail(rest.size()) = v;
    if (j + 1 == panel.end) break;
    a_.row(j + 1).tail(rest.size()) += products.row(1).head(rest.size()) - w[0] * v - w;
  }
  const Range rest{panel.end, n};
  Matrix swapped(pairs.rows(), rest.size());
  for (Index i = 0; i < pairs.rows(); ++i) swapped.row(i) = -pairs.row(i ^ 1).tail(rest.size());
  multiply_add(target(a_).block(rest, rest), view(swapped).transposed(),
               view(pairs).col_range(rest), Fill::kUpper);
}

// A block of reflectors, as the rows of V, multiplies to I - V' S V with S upper triangular
// (Schreiber and Van Loan, 1989).
Tridiagonal::Block Tridiagonal::block_of(Range reflectors) const {
  const Index count = reflectors.size(), begin = reflectors.begin;
  Matrix v =
      a_.block(begin, begin + 1, count, a_.rows() - 1 - begin).triangularView<Eigen::Upper>();
  const Matrix overlaps = gram(view(v).transposed());
  Matrix s = Matrix::Zero(count, count);  // Transposed and negated.
  for (Index i = 0; i < count; ++i) {
    const double tau = taus_[begin + i];
    for (Index l = 0; l < i; ++l) s.row(i).head(i) -= tau * overlaps(i, l) * s.row(l).head(i);
    s(i, i) = -tau;
  }
  return {std::move(v), std::move(s)};
}

void Tridiagonal::transform_back(Matrix& rows) const {
  const Index n = a_.rows(), step = rows.rows() < kBackBlock ? kPanel : kBackBlock;
  std::vector<Block> blocks(ceil_div(n - 1, step));
  for_ranges(Partition(length(blocks), kMultiplyCost<double> * volume(step, step, n)),
             [&](Range some) {
               for (Index b = some.begin; b < some.end; ++b) {
                 blocks[b] = block_of({b * step, std::min((b + 1) * step, n - 1)});
               }
             });
  // Each task takes its rows through all the blocks, and packs every block to do so.
  const Partition parts(rows.rows(), kMultiplyCost<double> * volume(n, n), 0.75 * volume(n, n), 4);
  for_ranges(parts, [&](Range some) {
    for (Index b = length(blocks) - 1; b >= 0; --b) {
      check_interrupt();
      const View v = view(blocks[b].v);
      const Strided<double> tail = target(rows).block(some, {n - v.cols, n});
      const Matrix along =
          multiply(view(multiply(tail.read_only(), v.transposed())), view(blocks[b].s));
      multiply_add(tail, view(along), v);
    }
  });
}

}  // namespace pyprep
