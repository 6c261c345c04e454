// Levenberg-Marquardt damping of the quadratic model.
//
// Rows far from the boundary have almost no curvature, so the model lets a step carry them to the
// wrong side, and the line search must then shorten all of it. Adding to each coordinate's diagonal
// in proportion to its gradient bounds how far it alone can move a margin, and fades as the
// gradient does (compare Doikov, 2023, on quasi-self-concordant functions).
#pragma once

#include "base/types.h"

namespace pyprep {

class Damping {
 public:
  // `reach` is the largest magnitude in each standardised column.
  explicit Damping(const Array& reach) : reach_(reach) {}

  bool active() const { return active_; }

  double of(Index feature, double violation) const {
    return active_ ? violation * reach_[feature] / margin_ : 0;
  }

  // It starts with the first short step. Close to the optimum the model is good, and damping would
  // hide its weakest directions.
  void update(double excess, double length) {
    if (length < 0.6) margin_ = std::max(margin_ / 2, 0.5);
    if (length >= 1 && active_) margin_ *= 3;
    active_ = excess > 1e-3 && (length < 0.6 || (active_ && margin_ < 100));
    if (!active_) margin_ = 16;
  }

 private:
  const Array& reach_;
  bool active_ = false;
  double margin_ = 16;
};

}  // namespace pyprep
