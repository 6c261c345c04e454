#include "glm/working_set.h"

#include <numeric>

namespace pyprep {
namespace {

// A zero whose gradient is within this share of its penalty may join: it often moves soon after.
constexpr double kSlack = 0.15;

}  // namespace

WorkingSet::WorkingSet(const Objective& objective)
    : all_((objective.features + 1) * objective.outputs),
      rank_(objective.rank()),
      first_size_(all_) {
  if (objective.costs().remote || all_ <= 64) return;
  const auto affordable = static_cast<Index>(std::sqrt(20 * volume(all_)));
  first_size_ = std::max<Index>(16, std::min(affordable, objective.rows * objective.outputs / 4));
}

bool WorkingSet::renew(const Matrix& weights, const Matrix& gradient, const Penalty& penalty,
                       bool collinear) {
  Indices chosen;
  std::vector<std::pair<double, Index>> candidates;  // The margin by which each stays at zero.
  Index violators = 0, violators_inside = 0;
  const auto inside = [&](Index c) {
    return std::binary_search(coordinates_.begin(), coordinates_.end(), c);
  };
  for (Index j = 0, c = 0; j < gradient.rows(); ++j) {
    const double l1 = penalty.l1[j], threshold = (1 - kSlack) * l1;
    for (Index k = 0; k < gradient.cols(); ++k, ++c) {
      const double w = weights.data()[c], g = gradient.data()[c];
      if (w == 0 && std::abs(g) <= threshold && j + 1 < gradient.rows()) continue;
      const double pull = penalty.pull(j, g);
      const bool free = l1 == 0 && !penalty.bounded(j), intercept = j + 1 == gradient.rows();
      if (w != 0 || (free && (pull != 0 || intercept))) {
        chosen.push_back(c);
      } else if (pull > threshold) {
        candidates.emplace_back(l1 - pull, c);
        violators += pull > l1;
        violators_inside += pull > l1 && inside(c);
      }
    }
  }

  const Index support = length(chosen), size = length(coordinates_);
  complete_ = true;
  if (3 * support > 2 * all_) {  // The few that would be left out save nothing.
    coordinates_.resize(all_);
    std::iota(coordinates_.begin(), coordinates_.end(), 0);
    return size != all_;
  }
  // Keeping a set that still serves keeps its Hessian and its packed columns too.
  const bool serves =
      violators_inside == violators && std::all_of(chosen.begin(), chosen.end(), inside);
  if (serves && size > 0 && size <= 2 * support + 32) return false;

  // Without an L2 part, the optimum needs no more weights than the rank.
  const bool lasso = (penalty.l2 == 0).all();
  const Index room =
      std::max(first_size_, lasso ? std::min(support, 2 * rank_ - support) : support);
  const Index taken = std::min({length(candidates), room, violators + 8 + support / 4});
  const Index spread =
      collinear && taken < violators ? std::min(length(candidates) - taken, taken) : 0;
  Indices others;
  for (Index i = 0; i < spread; ++i) {
    others.push_back(candidates[(2 * i + 1) * length(candidates) / (2 * spread)].second);
  }
  std::nth_element(candidates.begin(), candidates.begin() + taken, candidates.end());
  chosen.insert(chosen.end(), others.begin(), others.end());
  for (Index i = 0; i < taken; ++i) chosen.push_back(candidates[i].second);
  if (chosen.empty()) chosen.push_back(all_ - 1);
  std::sort(chosen.begin(), chosen.end());
  chosen.erase(std::unique(chosen.begin(), chosen.end()), chosen.end());
  coordinates_ = std::move(chosen);
  complete_ = taken >= violators;
  return true;
}

// Columns outside the set are taken to correlate with a step by no more than a third.
bool WorkingSet::may_wake_others(double change, const Penalty& penalty) const {
  return length(coordinates_) < all_ && change > 3 * kSlack * penalty.least_l1;
}

}  // namespace pyprep
