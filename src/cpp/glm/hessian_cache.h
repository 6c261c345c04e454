// The Hessian on a working set, reused for as long as it serves and sampled as coarsely as it can
// be.
#pragma once

#include "glm/hessian.h"

namespace pyprep {

class HessianCache {
 public:
  explicit HessianCache(Objective& objective)
      : objective_(objective), exact_(objective.costs().exact()) {}

  bool empty() const { return set_.empty(); }
  Fidelity built_with() const { return built_with_; }

  // Nanoseconds that get would take.
  double cost(const Indices& set) const {
    return serves(set) ? 0 : hessian_cost(objective_.rows, length(set), fidelity(length(set)));
  }

  const Matrix& get(const Indices& set) {
    if (!serves(set)) {
      clear();
      built_with_ = fidelity(length(set));
      matrix_ = objective_.hessian(set, built_with_);
      drift_ = 0;
    } else if (set.size() < set_.size()) {
      Indices positions;
      for (const Index c : set) {
        positions.push_back(std::lower_bound(set_.begin(), set_.end(), c) - set_.begin());
      }
      matrix_ = Matrix(matrix_(positions, positions));
    }
    set_ = set;
    return matrix_;
  }

  void record_drift(double drift) { drift_ += drift; }

  // After a step that did poorly: rebuild, and more faithfully if age was not the cause.
  void distrust() {
    if (drift_ == 0) {
      if (built_with_.rows == kInfinity && !built_with_.float32) return;
      float32_ &= built_with_.rows < kInfinity;
      richness_ *= 4;
    }
    clear();
  }

  void require_float64() {
    float32_ = false;
    clear();
  }

  void require_exact() {
    exact_ = true;
    clear();
  }

  void clear() {
    set_.clear();
    matrix_.resize(0, 0);
  }

 private:
  bool serves(const Indices& set) const {
    const bool cheap = hessian_cost(objective_.rows, length(set), fidelity(length(set))) < 100e3;
    return !exact_ && (drift_ == 0 || (drift_ < 0.15 && !cheap)) &&
           std::includes(set_.begin(), set_.end(), set.begin(), set.end());
  }

  // With 24 rows to a coordinate, a step leaves about a 24th of the gain.
  Fidelity fidelity(Index size) const {
    const Costs costs = objective_.costs();
    if (exact_ || hessian_cost(objective_.rows, size, {}) < 200e3) return {};
    Fidelity result{kInfinity, float32_};
    const double paid_by_a_pass = 0.7 * costs.pass / hessian_cost(1, size, result);
    result.sample(richness_ * std::max(24 * volume(size), paid_by_a_pass), objective_.rows);
    return result;
  }

  Objective& objective_;
  bool exact_;  // Whether it must always be exact and current.
  Indices set_;
  Matrix matrix_;
  Fidelity built_with_;
  double drift_ = 0;     // Since it was built.
  double richness_ = 1;  // Multiplies the rows sampled.
  bool float32_ = true;
};

}  // namespace pyprep
