// The coordinates that a sparse step may move: the non-zero weights, and the zeros that most want
// to.
#pragma once

#include "glm/objective.h"
#include "glm/penalty.h"

namespace pyprep {

class WorkingSet {
 public:
  explicit WorkingSet(const Objective& objective);

  // Renews the set from the whole gradient, mostly by doubling it. Returns whether it changed.
  // Among `collinear` columns the most pulled are all alike, so others from all over join too.
  bool renew(const Matrix& weights, const Matrix& gradient, const Penalty& penalty, bool collinear);

  const Indices& coordinates() const { return coordinates_; }  // Ascending.

  // Whether it held every coordinate that was not optimal when it was renewed.
  bool complete() const { return complete_; }

  // Whether gradients that change by this much could make a coordinate outside the set move.
  bool may_wake_others(double change, const Penalty& penalty) const;

 private:
  Index all_;         // The number of coordinates there are.
  Index rank_;        // Of the Hessian, at most.
  Index first_size_;  // About as many as can be solved for in the time of a pass.
  Indices coordinates_;
  bool complete_ = false;
};

}  // namespace pyprep
