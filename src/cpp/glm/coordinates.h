// Converts between the user's models and the solver's standardised weights.
#pragma once

#include "glm/fit.h"

namespace pyprep {

class Coordinates {
 public:
  // Refers to the options.
  Coordinates(const Moments& moments, const FitOptions& options);

  // Brings each column to unit spread, unless its penalty outweighs that spread.
  const Array& scale() const { return scale_; }

  // The largest magnitude in each standardised column, the intercept's last.
  const Array& reach() const { return reach_; }

  Penalty penalty(Strength strength) const;
  // From the user's units, but already with a row per feature.
  Matrix to_weights(Matrix weights) const;
  void write_model(const Matrix& weights, const Penalty& penalty, MatrixMap model) const;

  // See Path::largest_pull.
  double largest_pull(const Matrix& gradient) const;

 private:
  const FitOptions& options_;
  Index features_;
  Array factors_, scale_, variances_, reach_;
  Vector mean_;
  // Kept so that each penalty along a path costs little.
  Array shares_;  // Factors times scale.
  double least_share_;
  Index varying_, penalizable_;
};

}  // namespace pyprep
