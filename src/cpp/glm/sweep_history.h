// The points that successive sweeps of coordinate descent have reached.
//
// In a narrow valley, such as one-hot columns make, each sweep moves a little along the floor and
// much more across it. The minimum over the span of several sweeps cancels the second part, as in
// sequential subspace optimisation (Narkiss and Zibulevsky, 2005).
#pragma once

#include "glm/penalty.h"

namespace pyprep {

class SweepHistory {
 public:
  SweepHistory(const Indices& active, Index most_sweeps);

  // On the active coordinates: the weights, and the slopes of all but the L1 penalty.
  void record(const Vector& weights, const Vector& slopes);

  // Active weights that the model is expected to prefer to the last ones recorded.
  Vector extrapolate(const CoordinatePenalty& penalty, const Array& curvatures) const;

 private:
  const Indices& active_;
  Matrix weights_, slopes_;  // A row for each point.
  Index count_ = 0;
};

}  // namespace pyprep
