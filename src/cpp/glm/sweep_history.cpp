#include "glm/sweep_history.h"

#include "base/product.h"
#include "linalg/cholesky.h"

namespace pyprep {
namespace {

// Weights that have reached zero are pinned there by this multiple of their curvature.
constexpr double kPin = 30;
constexpr double kLongestStep = 1e3;

}  // namespace

SweepHistory::SweepHistory(const Indices& active, Index most_sweeps)
    : active_(active),
      weights_(most_sweeps + 1, length(active)),
      slopes_(most_sweeps + 1, length(active)) {}

void SweepHistory::record(const Vector& weights, const Vector& slopes) {
  weights_.row(count_) = weights;
  slopes_.row(count_++) = slopes;
}

Vector SweepHistory::extrapolate(const CoordinatePenalty& penalty, const Array& curvatures) const {
  const Index last = count_ - 1;
  const Array x = weights_.row(last), l1 = penalty.l1(active_), lowest = penalty.lowest(active_);
  const Matrix steps = weights_.middleRows(1, last) - weights_.topRows(last);
  const Matrix images = slopes_.middleRows(1, last) - slopes_.topRows(last);
  const Matrix hessian = multiply(view(steps), view(images).transposed());

  // With the signs fixed, the model is a quadratic on the span.
  const auto pinned = (x == 0 && (l1 > 0 || lowest == 0)).eval();
  const Vector slope = pinned.select(0, slopes_.row(last).transpose().array() + l1 * x.sign());
  const Matrix pins = steps * Vector(pinned.select(kPin * curvatures, 0).sqrt()).asDiagonal();
  Matrix stiffness = (hessian + hessian.transpose()) / 2 + gram(view(pins).transposed());
  if (!stiffness.allFinite()) return x;
  // Between tiny steps it is mostly rounding, which must not take it far from positive definite.
  const Vector roots = stiffness.diagonal().cwiseMax(0).cwiseSqrt();
  const Matrix bound = roots * roots.transpose();
  stiffness = stiffness.cwiseMin(bound).cwiseMax(-bound);
  const Vector mix = Cholesky(stiffness, 1e-10).solve(Vector(-steps * slope));
  const Array direction = pinned.select(0, (steps.transpose() * mix).array());

  // Along the way there, each weight that changes sign bends it upwards.
  std::vector<std::pair<double, Index>> kinks;
  for (Index a = 0; a < x.size(); ++a) {
    if (x[a] * direction[a] < 0 && penalty.stops_at_zero(active_[a])) {
      kinks.emplace_back(-x[a] / direction[a], a);
    }
  }
  std::sort(kinks.begin(), kinks.end());
  double fall = -slope.dot(direction.matrix());
  if (!(fall > 0)) return x;
  const double curvature = std::max(mix.dot(hessian * mix), fall / kLongestStep);
  double share = fall / curvature;
  Index stopped_by = -1;
  for (const auto& [at, a] : kinks) {
    if (at >= share) break;
    fall -= 2 * l1[a] * std::abs(direction[a]);
    share = std::max(at, fall / curvature);
    if (share == at) stopped_by = a;
  }
  Vector to = (x + share * direction).max(lowest);
  if (stopped_by >= 0) to[stopped_by] = 0;
  return to;
}

}  // namespace pyprep
