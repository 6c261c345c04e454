// An eigensolver resolves eigenvalues to about 1e-16 of the largest. Smaller ones are found level
// by level, in the subspace that the larger ones leave. Where they are small because their columns
// are, the Gram matrix still holds them. Where columns cancel it does not, and is formed again from
// A within that subspace.
#include "linalg/direct_spectrum.h"

#include "base/host.h"
#include "base/product.h"
#include "linalg/basis.h"
#include "linalg/dense_operator.h"

namespace pyprep {
namespace {

// Each level reaches some six orders of magnitude further down.
constexpr int kMostLevels = 16;

class Levels {
 public:
  Levels(const GramProblem& problem, bool rough)
      : problem_(problem),
        rough_(rough),
        whole_(rough ? problem.a.gram<float>(problem.of_rows)
                     : problem.a.gram<double>(problem.of_rows)),
        found_{Vector(), Matrix(problem.size(), 0)},
        blur_(rough * kResolvedInFloat32 * whole_.diagonal()) {}

  // Returns nothing if float64 would be cheaper than refining so large a subspace.
  std::optional<GramSpectrum> solve(Index k, double fraction) {
    const Index size = problem_.size();
    if (whole_.trace() == 0) {
      const Index count = fraction > 0 ? 1 : k;
      return GramSpectrum{{Vector::Zero(count), Matrix::Identity(size, count)}, 0};
    }
    // A sum that equals the fraction, but for rounding, does not exceed it.
    const double enough = (fraction + std::min(1e-13, (1 - fraction) / 2)) * problem_.trace();
    Eigenpairs level = fraction > 0 ? eigh(whole_, size, enough) : leading_pairs(k);
    if (fraction > 0) k = level.values.size();
    for (Index wanted = k;; level = leading_pairs(wanted - found_.values.size())) {
      level.values = level.values.cwiseMax(0);
      const Eigenpairs below{level.values, depth_ > 0 ? lift(level.vectors) : Matrix()};
      const Eigenpairs& lifted = depth_ > 0 ? below : level;
      const Index missing = wanted - found_.values.size();
      Index taken = std::min(count_resolved(lifted), missing);
      const bool last = from_data_ && (taken == 0 || depth_ >= kMostLevels ||
                                       problem_.are_noise(lifted, {0, missing}, found_.values[0]));
      if (last) taken = missing;
      found_.append(lifted, taken, wanted);
      if (taken == missing) {
        if (const auto rest = rest_after(level, taken, last)) {
          return problem_.spectrum_of(std::move(found_), k, *rest);
        }
        wanted = size;
      }
      if (!descend(std::move(level), taken)) return std::nullopt;
    }
  }

 private:
  const Matrix& matrix() const { return depth_ > 0 ? restricted_ : whole_; }

  Matrix lift(Matrix v) const { return depth_ > 0 ? multiply(view(basis_), view(v)) : v; }

  // Those that are wanted; or just the few that can be resolved, or all if a next level needs them.
  Eigenpairs leading_pairs(Index wanted) const {
    const Matrix& g = matrix();
    const Index reach = from_data_ ? wanted : most_resolved(g.diagonal());
    if (reach >= wanted) {
      return DenseOperator(g, wanted, rough_ && depth_ == 0).leading_pairs(rough_ ? 1e-8 : 1e-13);
    }
    return DenseOperator(g, few_pairs(g.rows(), reach) ? reach : g.rows(), false)
        .leading_pairs(1e-13);
  }

  // How many leading pairs can be trusted. Each of them takes its part of the blur away.
  Index count_resolved(const Eigenpairs& pairs) {
    const Index most = pairs.count_above(std::max(floor_, kResolved * pairs.values[0]));
    if (!rough_ || from_data_) return most;
    const Array unit = kResolvedInFloat32 * whole_.diagonal();
    Index count = 0;
    for (; count < most && pairs.values[count] > blur_.maxCoeff(); ++count) {
      blur_ -= unit * pairs.vectors.col(count).array().square();
    }
    return count;
  }

  std::optional<double> rest_after(const Eigenpairs& level, Index taken, bool last) const {
    const Index count = found_.values.size();
    if (count == problem_.size() ||
        problem_.are_noise(found_, {count - 1, count}, found_.values[0]))
      return 0;
    const double whole = matrix().trace(), rest = whole - level.values.head(taken).sum();
    if (last || rest >= std::max({floor_, kResolved * whole, blur_.sum()}))
      return std::max(rest, 0.0);
    // A small subspace is cheaper to refine than A is to project on a large one.
    return 3 * count < problem_.size() ? problem_.rest_after(found_, rough_) : std::nullopt;
  }

  // Makes the basis that of what the first pairs of the level leave.
  void narrow(Eigenpairs level, Index taken) {
    const Matrix& g = matrix();
    if (level.values.size() < g.rows() && !few_pairs(g.rows(), taken)) level = eigh(g, g.rows());
    const View head = view(level.vectors).col_range({0, taken});
    Matrix tail = level.values.size() < g.rows() ? complement(head)
                                                 : level.vectors.rightCols(g.rows() - taken);
    // When columns differ in scale, g is far more accurate than its eigenvectors. One Newton step
    // against it removes the traces of large eigenvectors from the small ones.
    const Matrix overlaps = taken < tail.cols()
                                ? multiply(view(multiply(head.transposed(), view(g))), view(tail))
                                : multiply(head.transposed(), view(multiply(view(g), view(tail))));
    const Matrix traces = level.values.head(taken).cwiseInverse().asDiagonal() * overlaps;
    multiply_add(target(tail), head, view(Matrix(-traces)));
    basis_ = lift(std::move(tail));
    // The opposite turn keeps the two orthogonal.
    const Range latest{found_.values.size() - taken, found_.values.size()};
    multiply_add(target(found_.vectors).col_range(latest), view(basis_), view(traces).transposed());
  }

  bool descend(Eigenpairs level, Index taken) {
    // A bound on the eigenvalues that are left often shows at once that the matrix has lost them.
    const double next =
        level.values[std::min(taken, level.values.size() - 1)] + 1e-13 * level.values[0];
    narrow(std::move(level), taken);
    ++depth_;
    const Array squares = whole_.diagonal().array() * basis_.rowwise().squaredNorm().array();
    floor_ = kResolved * squares.sum();
    blur_ = rough_ * kResolvedInFloat32 * squares;
    const double least = 2 * std::max(floor_, blur_.maxCoeff());
    if (!from_data_ && !problem_.of_rows && depth_ < kMostLevels && next > least) {
      restricted_ = within_basis(whole_);
      if (restricted_.diagonal().maxCoeff() > least) return true;
    }
    // Columns that never vary need no second look.
    const bool constant = !problem_.of_rows && squares.sum() <= 1e-60 * found_.values[0];
    if (rough_ && !from_data_ && !constant && 3 * basis_.cols() > basis_.rows()) return false;
    const bool nothing_left = constant || (next < 1e-12 * found_.values[0] &&
                                           residual_is_cheaper() && problem_.leaves_noise(found_));
    from_data_ = true;
    floor_ = 0;
    blur_.setZero();
    restricted_ = nothing_left ? Matrix::Zero(basis_.cols(), basis_.cols()) : restricted_gram();
    return true;
  }

  Matrix within_basis(const Matrix& g) const {
    Matrix out = multiply(view(basis_).transposed(), view(multiply(view(g), view(basis_))));
    mirror_upper(out);
    return out;
  }

  // Whether it costs less to take the found subspace out of A than to project A on the rest.
  bool residual_is_cheaper() const {
    const Design& a = problem_.a;
    return !a.table().sparse() && 6 * found_.values.size() <= problem_.size() &&
           8 * problem_.size() <= std::max(a.rows(), a.cols());
  }

  // basis' G basis, from A and not from G.
  Matrix restricted_gram() const {
    if (residual_is_cheaper()) {
      return within_basis(problem_.a.residual_gram(problem_.of_rows, found_.basis()));
    }
    if (problem_.of_rows) return gram(view(problem_.a.transposed_times(view(basis_))));
    const Index t = basis_.cols();
    const auto add = [t](Range, MatrixMap block, Vector& sums) {
      multiply_add(target(MatrixMap(sums.data(), t, t)), view(block).transposed(), view(block),
                   Fill::kUpper);
    };
    Matrix sum =
        MatrixMap(problem_.a.round_trip(view(basis_), t * t, add, false).sums.data(), t, t);
    mirror_upper(sum);
    return sum;
  }

  const GramProblem& problem_;
  const bool rough_;
  const Matrix whole_;
  Eigenpairs found_;
  int depth_ = 0;
  Matrix basis_, restricted_;  // Below the first level: its subspace, and the matrix within it.
  bool from_data_ = false;     // Whether that matrix was formed from A.
  // If it was not, eigenvalues below these are lost in rounding: that of float64 in all the columns
  // that take part, and that of float32 in each.
  double floor_ = 0;
  Array blur_;
};

}  // namespace

GramSpectrum direct_spectrum(const GramProblem& problem, Index k, double fraction, bool rough) {
  const Index size = problem.size();
  require_memory(size, size, 6 * k <= size ? 4 : 5, "a matrix of cross-products");
  auto spectrum = Levels(problem, rough).solve(k, fraction);
  return spectrum ? std::move(*spectrum) : direct_spectrum(problem, k, fraction, false);
}

}  // namespace pyprep
