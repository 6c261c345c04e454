// Minimises a quadratic plus an elastic-net penalty by coordinate descent.
#pragma once

#include "glm/penalty.h"
#include "glm/quadratic.h"

namespace pyprep {

struct DescentOptions {
  // Stop when what is left to gain is about this share of what has been gained.
  double accuracy = 1e-2;
  double negligible = 0;  // Or, without a formed Hessian, about this much.
  // A total gain below this may end the whole fit, and is checked with more care.
  double decisive_gain = 0;
  double noise = 0;              // A gain that rounding alone could feign.
  double most_gain = kInfinity;  // A model that promises more is wrong, and not worth solving.
  Index max_sweeps = 1000;
  Index intercepts = 0;   // How many of the last coordinates are intercepts.
  Index patience = 0;     // Sweeps to spend on bringing `hidden` down to `negligible` when it is.
  bool thorough = false;  // Whether sweeps on a formed Hessian must be confirmed by a solve.
  Index rank = std::numeric_limits<Index>::max();  // The most non-zeros that the optimum needs.
  double rounding = 1e-13;                         // Relative error of a formed Hessian.
};

struct Descent {
  Vector weights;
  double gain = 0;  // By how much the model fell.
  Index sweeps = 0;
  bool accurate = false;
  bool restrained = false;  // Whether the allowance for rounding held a solve back.
  bool crawled = false;     // Whether a solve found much that the sweeps had not.
  // What the last sweep may have missed along nearly collinear columns.
  double hidden = kInfinity;
  double least_pivot = 1;  // Of the Hessian on the non-zero weights, if it was factored.
};

// Minimises gradient'd + d'Hd / 2 + penalty(weights + d). `groups` labels coordinates that are
// cheaper to visit together.
Descent coordinate_descent(Quadratic& model, const Vector& gradient, const Vector& weights,
                           const CoordinatePenalty& penalty, const Indices& groups,
                           const DescentOptions& options);

}  // namespace pyprep
