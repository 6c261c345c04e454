// With the signs fixed the model is a plain quadratic. Walk towards its minimum; when a weight
// reaches zero, drop it and walk on. At the minimum, let in the zeros that are pulled hardest.
#include "glm/active_set.h"

#include "base/parallel.h"
#include "linalg/changing_cholesky.h"

namespace pyprep {
namespace {

class ActiveSet {
 public:
  ActiveSet(const Matrix& hessian, const Vector& slopes, const Vector& weights,
            const CoordinatePenalty& penalty, double rounding)
      : hessian_(hessian),
        penalty_(penalty),
        diagonal_(hessian.diagonal().array() + penalty.l2),
        x_(weights),
        signs_(weights.cwiseSign()),
        slopes_(slopes.array() + penalty.l2 * weights.array()),
        active_(first_members()),
        factor_(hessian(active_, active_), diagonal_(active_), rounding, x_.size()) {}

  ActiveSetResult run(double accuracy, double least_gain) {
    const Vector start = x_;
    double total = descend();
    Index batch = 8;
    bool finished = false;
    for (Index round = 0; round < 4 * x_.size() + 20; ++round) {
      const Index before = length(active_), joined = admit(batch);
      if ((finished = joined == 0)) break;
      const double gain = descend();
      if (gain <= (total > least_gain ? accuracy : 1e-12) * total) {
        finished = gain <= 1e-12 * total;
        break;
      }
      total += gain;
      batch = std::max<Index>(2 * (length(active_) - before), 4);
    }
    const double restraint =
        factor_.damping() / 2 * (diagonal_ * (x_ - start).array().square()).sum();
    return {std::move(x_), finished, indefinite_ ? kInfinity : restraint, factor_.least_pivot()};
  }

 private:
  Indices first_members() const {
    Indices members = penalty_.movable(x_, diagonal_);
    // The last members are the cheapest to drop.
    const Array sizes = x_.array().square() * diagonal_;
    std::stable_sort(members.begin(), members.end(),
                     [&](Index a, Index b) { return sizes[a] > sizes[b]; });
    return members;
  }

  // Goes to the minimum over the active weights, or those of them that stay. Returns the gain.
  double descend() {
    const Vector from = x_;
    Vector downhill =
        factor_.solve_transposed(-(slopes_.array() + penalty_.l1 * signs_.array())(active_));
    double gain = 0;
    for (;;) {
      check_interrupt();
      const Vector step = factor_.solve_factor(downhill);
      const auto [reach, blocking] = penalty_.first_zero(active_, x_, signs_, step, 1);
      x_(active_) += reach * step;
      gain += reach * (1 - reach / 2) * downhill.squaredNorm();
      if (blocking < 0) break;
      x_[active_[blocking]] = signs_[active_[blocking]] = 0;
      active_.erase(active_.begin() + blocking);
      downhill *= 1 - reach;
      factor_.remove(blocking, downhill);
    }
    for (Index c = 0; c < x_.size(); ++c) {
      const double move = x_[c] - from[c];
      if (move == 0) continue;
      slopes_ += move * hessian_.row(c);
      slopes_[c] += move * (penalty_.l2[c] + factor_.damping() * diagonal_[c]);
    }
    return gain;
  }

  Index admit(Index most) {
    std::vector<std::pair<double, Index>> ranked;
    for (Index c = 0; c < x_.size(); ++c) {
      if (signs_[c] != 0 || !penalty_.stops_at_zero(c) || !(diagonal_[c] > 0)) continue;
      const double pull = penalty_.lowest[c] == 0 ? -slopes_[c] : std::abs(slopes_[c]);
      const double excess = pull - (1 + 1e-9) * penalty_.l1[c];
      if (excess > 0) ranked.emplace_back(-excess / std::sqrt(diagonal_[c]), c);
    }
    const Index count = std::min(most, length(ranked)), before = length(active_);
    std::partial_sort(ranked.begin(), ranked.begin() + count, ranked.end());
    for (Index i = 0; i < count; ++i) {
      const Index c = ranked[i].second;
      if (!factor_.append(hessian_.row(c)(active_), diagonal_[c])) {
        indefinite_ = true;
        continue;
      }
      active_.push_back(c);
      signs_[c] = -std::copysign(1.0, slopes_[c]);
    }
    return length(active_) - before;
  }

  const Matrix& hessian_;
  const CoordinatePenalty& penalty_;
  const Array diagonal_;  // With the L2 penalty.
  Vector x_, signs_;
  Vector slopes_;  // Of all but the L1 penalty. The factor's damping holds x to where it began.
  Indices active_;
  ChangingCholesky factor_;
  bool indefinite_ = false;  // Whether rounding has kept some weight out.
};

}  // namespace

ActiveSetResult solve_active_set(const Matrix& hessian, const Vector& slopes, const Vector& weights,
                                 const CoordinatePenalty& penalty, double rounding, double accuracy,
                                 double least_gain) {
  return ActiveSet(hessian, slopes, weights, penalty, rounding).run(accuracy, least_gain);
}

}  // namespace pyprep
