#include "glm/line_search.h"

#include "base/parallel.h"

namespace pyprep {
namespace {

constexpr int kMostProbes = 60;

// The sum over rows of the factor times the dot product of that row in two contiguous matrices.
double weighted_dot(const Array& factors, View a, View b) {
  return sum_ranges(Partition(a.rows, 0.5 * volume(a.cols), 0, 8), [&](Range r) {
    const Eigen::Map<const Matrix> left(a.row(r.begin), r.size(), a.cols);
    const Eigen::Map<const Matrix> right(b.row(r.begin), r.size(), a.cols);
    const auto own = factors.segment(r.begin, r.size());
    if (a.cols == 1) return (own * flat(left) * flat(right)).sum();
    return own.matrix().dot(left.cwiseProduct(right).rowwise().sum());
  });
}

// The change in the penalty along a step.
class PenaltyLine {
 public:
  PenaltyLine(const Step& step, const Matrix& weights, const Penalty& penalty) {
    const Index outputs = weights.cols();
    if (step.coordinates.empty()) {
      const Eigen::Map<const Matrix> d(step.values.data(), weights.rows(), outputs);
      linear_ = weighted_dot(penalty.l2, view(d), view(weights));
      quadratic_ = weighted_dot(penalty.l2, view(d), view(d));
      return;
    }
    const CoordinatePenalty own(penalty, step.coordinates, outputs);
    for (Index c = 0; c < step.values.size(); ++c) {
      const double w = weights.data()[step.coordinates[c]], d = step.values[c];
      linear_ += own.l2[c] * w * d;
      quadratic_ += own.l2[c] * d * d;
      if (!own.stops_at_zero(c) || d == 0) continue;
      // Going past the full step must not undo a zero, or make a new crossing.
      if (w * d < 0 && -w / d >= 1) longest_ = std::min(longest_, std::max(1.0, -0.9 * w / d));
      if (w * d < 0 && -w / d < 1) {
        crossings_.push_back({own.l1[c], w, d});
      } else {
        linear_ += own.l1[c] * (w * d < 0 ? -std::abs(d) : std::abs(d));
      }
    }
  }

  double longest() const { return longest_; }

  Objective::Probe at(double t) const {
    Objective::Probe probe{t * (linear_ + t * quadratic_ / 2), linear_ + t * quadratic_};
    for (const auto& [l1, w, d] : crossings_) {
      probe.loss += l1 * (std::abs(w + t * d) - std::abs(w));
      probe.slope += l1 * ((w + t * d) * d > 0 ? std::abs(d) : -std::abs(d));
    }
    return probe;
  }

 private:
  struct Crossing {
    double l1, weight, step;
  };

  double linear_ = 0, quadratic_ = 0, longest_ = kInfinity;
  std::vector<Crossing> crossings_;
};

}  // namespace

LineSearch search_line(Objective& objective, const Step& step, const Matrix& weights,
                       const Penalty& penalty, double start_loss, double scale, double longest,
                       bool rough) {
  const PenaltyLine line(step, weights, penalty);
  const double noise = 1e-14 * scale;
  const double start_slope =
      std::min(step.slope + (step.coordinates.empty() ? 0 : line.at(0).slope), -step.gain);
  const bool costly = objective.costs().remote;
  // An outlier without curvature is a wall that the model cannot see. The search must end close
  // enough to it for the next step to.
  const bool walled = objective.costs().outliers && !costly;
  // A full step keeps the exact zeros that coordinate descent found, so it gets more leeway.
  const double flat_enough = step.coordinates.empty() ? 0.1 : 0.2;
  longest = std::min(longest, line.longest());

  LineSearch result;
  double low = 0, low_slope = start_slope, high = kInfinity, high_slope = 0, best_change = noise;
  double t = 1;
  for (int probes = 1; probes <= kMostProbes; ++probes) {
    const Objective::Probe loss = objective.probe(t), own = line.at(t);
    const double change = loss.loss - start_loss + own.loss, slope = loss.slope + own.slope;
    const bool lower = change <= noise - 1e-4 * t * step.gain;
    if (probes == 1) result.unfinished = slope < 0.25 * start_slope && step.gain > noise;
    if (lower && change <= best_change + noise) {
      best_change = change;
      result.length = t;
      result.gain = -change;
      const bool good =
          step.gain <= noise || costly || (rough && !result.unfinished) ||
          std::abs(slope) <= -flat_enough * start_slope || (slope < 0 && t >= longest) ||
          (t == 1 && slope > 0 && !step.coordinates.empty() && change < -step.gain / 2);
      if (good) break;
    }
    const bool searched = result.length > 0 && probes >= 6;
    if (searched && !walled) break;
    if (lower && slope < 0) {
      low = t;
      low_slope = slope;
    } else {
      high = t;
      high_slope = slope;
    }
    if (high == kInfinity) {
      // Logistic tails flatten more slowly than a secant expects.
      const double secant = slope > start_slope ? t * start_slope / (start_slope - slope) : 4 * t;
      t = std::min(std::clamp(t + 1.5 * (secant - t), 1.2 * t, 4 * t), longest);
    } else {
      const double share = searched         ? 0.5
                           : high_slope > 0 ? low_slope / (low_slope - high_slope)
                                            : 0.25;
      t = low + (high - low) * std::clamp(share, 0.1, 0.9);
    }
  }
  return result;
}

}  // namespace pyprep
