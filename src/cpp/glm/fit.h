// Fitting penalised linear models, in the units of the user's data.
#pragma once

#include "glm/newton.h"
#include "glm/remote_objective.h"
#include "linalg/design.h"

namespace pyprep {

// The objective is the weighted sum of the rows' losses plus, for each feature,
// factor * (l1 |w| + l2 w^2 / 2).
struct Strength {
  double l1 = 0;
  double l2 = 0;
};

struct FitOptions {
  std::vector<Strength> path;  // Solved in this order, each from the one before.
  Array factors;               // One per feature, or empty for ones.
  bool fit_intercept = true;
  // If above zero, intercept / intercept_scaling is penalised like a weight, as in liblinear.
  double intercept_scaling = 0;
  bool positive = false;
  bool coordinate_descent = false;  // Use it for smooth penalties too.
  NewtonOptions newton;
  Matrix start;  // A model to start from, or empty.

  // Called after each iteration. Returning true ends the fit. Models here have a row per output,
  // with the intercept last.
  std::function<bool(const NewtonSummary&, const std::function<Matrix()>& model)> monitor;

  // Only a free intercept can take up the columns' means.
  bool centers() const { return fit_intercept && intercept_scaling == 0; }

  // Whether every feature always has an L2 penalty and no other, for the smooth stepper.
  bool ridge() const {
    const auto plain = [](const Strength& s) { return s.l1 == 0 && s.l2 > 0; };
    return !positive && !coordinate_descent && (factors > 0).all() &&
           std::all_of(path.begin(), path.end(), plain);
  }
};

struct Path {
  Matrix models;  // Stacked: outputs rows for each strength.
  std::vector<NewtonSummary> summaries;
  // The largest gradient of a penalised weight over its factor, at the last model. If that model
  // has no such weights, this is the least l1 that keeps it so.
  double largest_pull = 0;
};

// `moments` are those of x under the loss's weights.
Path fit_path(const Table& x, Moments moments, const Loss& loss, const FitOptions& options);

// Returns the sum of evaluate_rows, with these arguments, over all the data.
using EvaluateAll =
    std::function<Evaluation(const Moments&, const Array& scale, const Matrix& weights)>;

// The same fit when the rows are elsewhere. A few dozen of them are enough to recognise outliers.
Path fit_remote_path(Index rows, const Table& some_rows, Moments moments,
                     const Vector& class_weights, const FitOptions& options,
                     const EvaluateAll& evaluate);

Evaluation evaluate_rows(const Table& x, const Moments& moments, const Loss& loss,
                         const FitOptions& options, const Array& scale, const Matrix& weights);

}  // namespace pyprep
