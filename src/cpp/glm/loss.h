// The loss of each row, as a function of its margins.
#pragma once

#include <cstdint>

#include "base/types.h"

namespace pyprep {

enum class Family { kLogistic, kSquared };

// The caller owns the arrays.
struct Loss {
  Family family = Family::kLogistic;
  Index outputs = 1;  // Margins per row: 1, or the number of classes if there are more than two.
  const std::int32_t* labels = nullptr;  // For the logistic family.
  const double* targets = nullptr;       // For the squared one.
  const double* weights = nullptr;       // Null means ones.

  static Index outputs_for(Index classes) { return classes > 2 ? classes : 1; }

  struct Totals {
    double loss = 0;
    double errors = 0;  // Weighted rows that the margins do not put strictly in their class.
  };

  double weight(Index row) const { return weights ? weights[row] : 1.0; }

  // Writes each row's derivative by its margins, and the state that its curvature follows from:
  // the curvature itself for one output, the class probabilities for several. Destroys `margins`.
  Totals derive(Range rows, MatrixMap margins, MatrixMap residuals, MatrixMap state) const;

  // Multiplies each row of `v` by that row's Hessian.
  void apply_curvature(Range rows, const double* state, MatrixMap v) const;

  // The diagonal entry of a row's Hessian for one output.
  double curvature(Index row, Index output, const Matrix& state) const {
    const double value = state(row, output);
    if (outputs == 1) return value;
    double others = 1 - value;
    if (others < 1e-6) {  // The subtraction has lost most of its digits.
      others = state.row(row).head(output).sum() + state.row(row).tail(outputs - output - 1).sum();
    }
    return weight(row) * value * others;
  }

  // The total weight of each class, or the total weight and the weighted sum of the targets.
  Vector target_summary(Index rows) const;

  // The best intercepts for a model without features, given that summary.
  Vector null_intercepts(const Vector& summary) const;
};

}  // namespace pyprep
