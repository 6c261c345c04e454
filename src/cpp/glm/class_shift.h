// Adding one number to a feature's weights for all classes changes no probability. Only the penalty
// decides that number, and under a weak L1 penalty coordinate descent would crawl towards it.
#pragma once

#include "glm/penalty.h"

namespace pyprep {

// Shifts each row that has an L1 penalty by as little as minimises its penalty.
inline void shift_to_least_penalty(const Penalty& penalty, Matrix& weights) {
  const double classes = volume(weights.cols());
  std::vector<double> zeros_at;
  for (Index j = 0; j < weights.rows(); ++j) {
    auto w = weights.row(j).array();
    const double l1 = penalty.l1[j], l2 = penalty.l2[j];
    if (l1 == 0 || penalty.bounded(j) || (w == 0).all()) continue;
    const double uphill = l1 * volume((w > 0).count() - (w < 0).count()) + l2 * w.sum();
    // Downhill, the slope is this plus l2 * classes * distance, and jumps as each weight passes 0.
    double slope = l1 * volume((w == 0).count()) - std::abs(uphill);
    if (slope >= 0) continue;
    const double direction = uphill > 0 ? -1 : 1;
    zeros_at.assign(1, kInfinity);
    for (const double value : w) {
      if (value * direction < 0) zeros_at.push_back(std::abs(value));
    }
    std::sort(zeros_at.begin(), zeros_at.end());
    double distance = 0;
    for (const double next : zeros_at) {
      const double level = l2 > 0 ? -slope / (l2 * classes) : slope < -l1 / 2 ? kInfinity : 0;
      distance = std::clamp(level, distance, next);
      if (distance < next) break;
      slope += 2 * l1;
    }
    if (distance < kInfinity) w += direction * distance;
  }
}

}  // namespace pyprep
