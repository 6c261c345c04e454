// The elastic-net penalty, with its own strengths for each feature.
#pragma once

#include <cmath>
#include <utility>

#include "base/parallel.h"

namespace pyprep {

// The solver's weights form a row-major matrix with a row per feature, a last row of intercepts
// and a column per output. A coordinate is a position in that matrix, counted flat.

// The sum over features j and outputs of l1[j] |w| + l2[j] w^2 / 2.
struct Penalty {
  Array l1;
  Array l2;
  // Of the standardised columns, to which the strengths are relative.
  Array variances;
  Array reach;            // The largest magnitude.
  bool positive = false;  // Holds every weight but the intercepts at or above zero.
  // How many of the features that vary are without and with a penalty.
  Index free_features = 0;
  Index held_features = 0;
  double least_l1 = kInfinity;  // The smallest that a feature has, other than zero.

  bool smooth() const { return !positive && (l1 == 0).all(); }
  bool bounded(Index feature) const { return positive && feature + 1 < l1.size(); }

  double value(const Matrix& w) const {
    if (w.cols() == 1) return (flat(w).abs() * (l1 + l2 * flat(w).abs() / 2)).sum();
    double sum = 0;
    for (Index j = 0; j < w.rows(); ++j) {
      sum += l1[j] * w.row(j).lpNorm<1>() + l2[j] * w.row(j).squaredNorm() / 2;
    }
    return sum;
  }

  // How hard the loss's gradient pulls a weight away from zero.
  double pull(Index feature, double gradient) const {
    return bounded(feature) ? -gradient : std::abs(gradient);
  }
};

// The penalty on a list of coordinates.
struct CoordinatePenalty {
  Array l1;
  Array l2;
  Array lowest;  // 0 or minus infinity.

  CoordinatePenalty(const Penalty& penalty, const Indices& coordinates, Index outputs)
      : l1(coordinates.size()), l2(coordinates.size()), lowest(coordinates.size()) {
    for (Index c = 0; c < l1.size(); ++c) {
      const Index feature = coordinates[c] / outputs;
      l1[c] = penalty.l1[feature];
      l2[c] = penalty.l2[feature];
      lowest[c] = penalty.bounded(feature) ? 0 : -kInfinity;
    }
  }

  // Whether the penalty has a kink or a wall at zero.
  bool stops_at_zero(Index c) const { return l1[c] > 0 || lowest[c] == 0; }

  // The weights that are not held at zero, and that have some curvature.
  Indices movable(const Vector& weights, const Array& curvatures) const {
    Indices listed;
    for (Index c = 0; c < weights.size(); ++c) {
      if (curvatures[c] > 0 && (weights[c] != 0 || !stops_at_zero(c))) listed.push_back(c);
    }
    return listed;
  }

  // The share of a step on the listed weights, up to `most`, at which the first of them would lose
  // its sign; and its position in the list, or -1.
  std::pair<double, Index> first_zero(const Indices& listed, const Vector& weights,
                                      const Vector& signs, const Vector& step, double most) const {
    std::pair<double, Index> first{most, -1};
    for (Index a = 0; a < step.size(); ++a) {
      const Index c = listed[a];
      if (!stops_at_zero(c) || signs[c] * step[a] >= 0) continue;
      const double room = std::max(-weights[c] / step[a], 0.0);
      if (room <= first.first) first = {room, a};
    }
    return first;
  }

  // How far a weight is from optimal, given the loss's gradient there.
  double violation(Index c, double weight, double gradient) const {
    if (weight == 0) return std::max(std::abs(gradient) - l1[c], 0.0);
    return std::abs(gradient + l2[c] * weight + std::copysign(l1[c], weight));
  }

  // penalty(to) - penalty(from), without cancellation.
  double change(Index c, double from, double to) const {
    return l1[c] * (std::abs(to) - std::abs(from)) + l2[c] * (to - from) * (to + from) / 2;
  }
};

// A smooth penalty alone curves the objective enough to leave no more gain than this at the given
// gradient, however little the loss does. The intercepts have only the loss's curvature.
inline double most_gain_left(const Penalty& penalty, const Matrix& gradient,
                             const Vector& curvature) {
  const double of_intercept = 1e-3 * curvature.minCoeff();
  return sum_ranges(Partition(gradient.rows(), volume(gradient.cols()), 0, 8), [&](Range r) {
    double sum = 0;
    for (Index j = r.begin; j < r.end; ++j) {
      const double square = gradient.row(j).squaredNorm();
      const double own = j + 1 == gradient.rows() ? of_intercept : 0;
      if (square > 0) sum += square / (2 * (penalty.l2[j] + own));
    }
    return sum;
  });
}

}  // namespace pyprep
