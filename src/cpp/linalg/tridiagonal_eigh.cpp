// Divide and conquer (Cuppen, 1981). Eigen solves the smallest pieces; the merges, which hold
// nearly all the work, are parallel products.
#include "linalg/tridiagonal_eigh.h"

#include <Eigen/Eigenvalues>
#include <numeric>

#include "base/host.h"
#include "base/parallel.h"
#include "base/product.h"
#include "linalg/eigh.h"
#include "linalg/secular.h"
#include "stats/moments.h"

namespace pyprep {
namespace {

constexpr Index kLargestPiece = 20;

void solve_piece(Eigen::Ref<Vector> values, const Eigen::Ref<const Vector>& off_diagonal,
                 Eigen::Ref<Matrix> rows) {
  using Piece =
      Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, 0, kLargestPiece, kLargestPiece>;
  // Eigen's test of convergence takes the entries to be of about unit size.
  const double unit = inverse_unit(
      std::max(values.lpNorm<Eigen::Infinity>(), off_diagonal.lpNorm<Eigen::Infinity>()));
  Eigen::SelfAdjointEigenSolver<Piece> solver;
  solver.computeFromTridiagonal(unit * values, unit * off_diagonal);
  require_convergence(solver.info() == Eigen::Success);
  values = solver.eigenvalues() / unit;
  rows = solver.eigenvectors().transpose();
}

// Joins the solved pieces on either side of `middle`, which `coupling` ties together.
void merge(Eigen::Ref<Vector> values, Eigen::Ref<Matrix> rows, Index middle, double coupling,
           Index wanted) {
  const Index n = values.size();
  const double rho = 2 * std::abs(coupling);
  Vector z =
      (rows.col(middle - 1) + std::copysign(1.0, coupling) * rows.col(middle)) / std::sqrt(2.0);
  std::vector<int> halves(n, 2);  // A bit for each half in which a vector is not zero.
  std::fill_n(halves.begin(), middle, 1);
  Indices order(n), kept;
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](Index a, Index b) { return values[a] < values[b]; });

  // Pairs that the coupling barely touches stay as they are, as does one of each two close ones.
  const double negligible = 4 * kEpsilon * std::max(values.cwiseAbs().maxCoeff(), rho);
  for (const Index j : order) {
    if (rho * std::abs(z[j]) <= negligible) continue;
    if (!kept.empty()) {
      const Index i = kept.back();
      const double both = std::hypot(z[i], z[j]), c = z[j] / both, s = -z[i] / both;
      const double gap = values[j] - values[i];
      if (std::abs(gap * c * s) <= negligible) {
        const Eigen::RowVectorXd first = rows.row(i);
        rows.row(i) = c * first + s * rows.row(j);
        rows.row(j) = c * rows.row(j) - s * first;
        values[i] += s * s * gap;
        values[j] -= s * s * gap;
        z[j] = both;
        halves[j] |= halves[i];
        kept.pop_back();
      }
    }
    kept.push_back(j);
  }
  if (kept.empty()) return;

  Vector poles = values(kept);
  const Index count = std::min(wanted, length(kept)), skipped = length(kept) - count;
  const Matrix mix = solve_rank_one(poles, z(kept), rho, count);
  poles.head(skipped).setConstant(-kInfinity);
  values(kept) = poles;
  for (const int half : {1, 2}) {
    const auto columns =
        half == 1 ? Eigen::seqN(Index{0}, middle) : Eigen::seqN(middle, n - middle);
    Indices positions, members;
    for (Index at = 0; at < length(kept); ++at) {
      if (!(halves[kept[at]] & half)) continue;
      positions.push_back(at);
      members.push_back(kept[at]);
    }
    const Matrix old = rows(members, columns);
    for_ranges(Partition(count, kMultiplyCost<double> * volume(old.size()), 0, 96),
               [&](Range some) {
                 const Matrix shares = mix(Eigen::seqN(some.begin, some.size()), positions);
                 const Matrix mixed = multiply(view(shares), view(old));
                 for (Index i = 0; i < some.size(); ++i) {
                   rows(kept[skipped + some.begin + i], columns) = mixed.row(i);
                 }
               });
  }
}

}  // namespace

Matrix tridiagonal_eigh(Vector& diagonal, const Vector& off_diagonal, Index wanted) {
  const Index n = diagonal.size();
  Index pieces = 1;
  while (n > pieces * kLargestPiece) pieces *= 2;
  const auto edge = [&](Index piece) { return n * piece / pieces; };
  for (Index piece = 1; piece < pieces; ++piece) {
    diagonal.segment(edge(piece) - 1, 2).array() -= std::abs(off_diagonal[edge(piece) - 1]);
  }
  Matrix rows = allocate_zeros(n, n, "an eigendecomposition");
  for (Index span = 1; span <= pieces; span *= 2) {
    const double width = volume(n * span / pieces), cost = width * (300 + 10 * width);
    for_ranges(Partition(pieces / span, cost), [&](Range some) {
      for (Index at = some.begin * span; at < some.end * span; at += span) {
        const Index begin = edge(at), size = edge(at + span) - begin, middle = edge(at + span / 2);
        const auto values = diagonal.segment(begin, size);
        const auto vectors = rows.block(begin, begin, size, size);
        span == 1 ? solve_piece(values, off_diagonal.segment(begin, size - 1), vectors)
                  : merge(values, vectors, middle - begin, off_diagonal[middle - 1],
                          span == pieces ? wanted : size);
      }
    });
  }
  return rows;
}

}  // namespace pyprep
