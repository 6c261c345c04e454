// Cuppen (1981), with the eigenvectors of Gu and Eisenstat (1995). LAPACK solves the small pieces
// and finds each root; the merges, which hold nearly all the work, are parallel products here.
#include "linalg/tridiagonal_eigh.h"

#include <numeric>

#include "base/host.h"
#include "base/parallel.h"
#include "base/product.h"
#include "linalg/eigh.h"
#include "linalg/lapack.h"

namespace pyprep {
namespace {

constexpr Index kLargestPiece = 160;
constexpr const char* kPurpose = "an eigendecomposition";

// Overwrites `poles` with the eigenvalues of diag(poles) + rho z z', and returns their vectors.
Matrix solve_rank_one(Vector& poles, const Vector& z, double rho) {
  const Index k = poles.size();
  if (k <= 2) {
    const Eigenpairs pairs = eigh(Matrix(poles.asDiagonal()) + rho * z * z.transpose(), k);
    poles = pairs.values;
    return pairs.vectors.transpose();
  }
  Matrix vectors = allocate(k, k, kPurpose);  // At first, each root's distances from the poles.
  Vector roots(k);
  for_ranges(Partition(k, 10 * volume(k)), [&](Range some) {
    for (Index i = some.begin; i < some.end; ++i) {
      require_convergence(secular_root(poles, z, rho, i, roots[i], &vectors(i, 0)));
    }
  });
  // The z for which the computed roots are exact makes the vectors orthogonal.
  Array exact = -vectors.diagonal();
  for_ranges(k, volume(k), [&](Range some) {
    const auto own = poles.segment(some.begin, some.size()).array();
    Array ratios(some.size());
    for (Index i = 0; i < k; ++i) {
      ratios =
          vectors.row(i).segment(some.begin, some.size()).transpose().array() / (own - poles[i]);
      if (some.begin <= i && i < some.end) ratios[i - some.begin] = 1;
      exact.segment(some.begin, some.size()) *= ratios;
    }
  });
  exact = exact.sqrt() * z.array().sign();
  for_ranges(Partition(k, volume(k)), [&](Range some) {
    for (Index i = some.begin; i < some.end; ++i) {
      vectors.row(i) = exact.transpose() / vectors.row(i).array();
      vectors.row(i).normalize();
    }
  });
  poles = roots;
  return vectors;
}

// Joins the solved pieces on either side of `middle`, which `coupling` ties together.
void merge(Eigen::Ref<Vector> values, Eigen::Ref<Matrix> rows, Index middle, double coupling) {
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
  const Matrix mix = solve_rank_one(poles, z(kept), rho);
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
    for_ranges(Partition(length(kept), kMultiplyCost<double> * volume(old.size()), 0, 96),
               [&](Range some) {
                 const Matrix shares = mix(Eigen::seqN(some.begin, some.size()), positions);
                 const Matrix mixed = multiply(view(shares), view(old));
                 for (Index i = 0; i < some.size(); ++i) {
                   rows(kept[some.begin + i], columns) = mixed.row(i);
                 }
               });
  }
}

}  // namespace

Matrix tridiagonal_eigh(Vector& diagonal, const Vector& off_diagonal) {
  const Index n = diagonal.size();
  Index pieces = 1;
  while (n > pieces * kLargestPiece) pieces *= 2;
  const auto edge = [&](Index piece) { return n * piece / pieces; };
  for (Index piece = 1; piece < pieces; ++piece) {
    diagonal.segment(edge(piece) - 1, 2).array() -= std::abs(off_diagonal[edge(piece) - 1]);
  }
  Matrix rows = allocate_zeros(n, n, kPurpose);
  on_one_blas_thread([&] {
    parallel_for(pieces, [&](Index piece) {
      const Range r{edge(piece), edge(piece + 1)};
      require_convergence(divide_and_conquer(diagonal.segment(r.begin, r.size()),
                                             off_diagonal.segment(r.begin, r.size()),
                                             target(rows).block(r, r)));
    });
  });
  for (Index span = 2; span <= pieces; span *= 2) {
    parallel_for(pieces / span, [&](Index pair) {
      const Index begin = edge(pair * span), size = edge((pair + 1) * span) - begin;
      const Index middle = edge(pair * span + span / 2);
      merge(diagonal.segment(begin, size), rows.block(begin, begin, size, size), middle - begin,
            off_diagonal[middle - 1]);
    });
  }
  return rows;
}

}  // namespace pyprep
