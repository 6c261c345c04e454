// The loss of a linear model, as the solver sees it: around a current point, in standardised
// coordinates. A local table or a cluster supplies it.
#pragma once

#include <memory>

#include "glm/loss.h"
#include "glm/quadratic.h"

namespace pyprep {

// How faithfully a Hessian is computed.
struct Fidelity {
  double rows = kInfinity;  // About how many rows are sampled.
  bool float32 = false;

  // Sampling most of the rows saves less than drawing them costs.
  void sample(double wanted, Index available) {
    rows = 1.5 * wanted > volume(available) ? kInfinity : wanted;
  }

  // The relative error to allow for on the diagonal.
  double rounding() const { return float32 ? 1e-6 : 1e-13; }

  // Whether a Cholesky pivot is so small that float64 would show weaker directions still.
  bool hides(double pivot) const { return float32 && pivot < 10 * rounding(); }
};

// The share of the Hessian's diagonal to add to a product through the table, so that steps stay
// finite along columns that cancel exactly. Without a penalty, it alone keeps their weights small.
inline double product_rounding(bool penalized) { return penalized ? 1e-24 : Fidelity{}.rounding(); }

// What guides the choices between methods. Costs are nanoseconds on one core.
struct Costs {
  double pass = 0;    // A Hessian-vector product.
  double column = 0;  // A coordinate's update against its column; infinite if there is none.
  bool sparse = false;
  bool outliers = false;      // A few rows may hold nearly all the curvature of a column.
  bool remote = false;        // Every new point costs a whole pass, and brings its exact Hessian.
  bool uncorrelated = false;  // The columns seem so, and a diagonal may do as well as a factor.

  // Whether steps must come from the exact and current Hessian, whatever that costs.
  bool exact() const { return outliers || remote; }

  // Whether it would be bearable to make them so, for this many coordinates and one's cost.
  bool affords_exact(Index size, double hessian) const {
    return size <= 2048 && hessian < 50 * pass + 100e6;
  }

  // Whether more digits cost only microseconds.
  bool tiny() const { return !remote && pass < 20e3; }
};

class Objective {
 public:
  Objective(Index rows, Index features, Index outputs, Family family)
      : rows(rows), features(features), outputs(outputs), family(family) {}
  virtual ~Objective() = default;

  const Index rows, features, outputs;
  const Family family;

  // That of the Hessian is at most this.
  Index rank() const { return rows * std::max<Index>(outputs - 1, 1); }

  virtual Costs costs() const = 0;

  // At the current point.
  virtual void move_to(const Matrix& weights) = 0;
  virtual Loss::Totals totals() const = 0;
  virtual Vector total_curvature() const = 0;  // By output.
  virtual Matrix gradient() = 0;

  // Announces the coordinates, in ascending order, that the next calls will concern. Returns
  // whether their gradient is now much cheaper than the whole one.
  virtual bool focus(const Indices& coordinates) = 0;
  virtual Vector gradient(const Indices& coordinates) = 0;
  virtual Matrix hessian(const Indices& coordinates, Fidelity fidelity) = 0;

  // The Hessian's diagonal blocks, over all features.
  virtual std::vector<Matrix> hessians_by_output(Fidelity fidelity) = 0;

  // For a sparse table: about the Hessian's diagonal, given the variances of the columns.
  virtual Matrix hessian_diagonal(const Array& variances) = 0;

  // The Hessian, applied through the columns of X and never formed. It may leave out rows that
  // together hold the share `neglect` of the curvature.
  virtual std::unique_ptr<Quadratic> column_model(const Indices& coordinates, double neglect) = 0;

  // A search direction is set outright, or built up from vectors just passed to hessian_times.
  // No coordinates means all of them.
  virtual void set_direction(const Indices& coordinates, const Vector& values) = 0;
  // Sets a direction on all coordinates, and returns the gradient after a full step along it.
  // That counts as a probe.
  virtual Matrix look_ahead(const Vector& values) = 0;
  virtual Matrix hessian_times(const Matrix& v) = 0;
  virtual void add_to_direction(double share, bool first) = 0;

  struct Probe {
    double loss = 0;
    double slope = 0;
  };

  // Looks along the direction. Afterwards only probe, movement and advance may be called.
  virtual Probe probe(double length) = 0;
  virtual void advance(double length) = 0;

  // What the full step does to the margins of rows that still have any curvature.
  struct Movement {
    double inward = 0, outward = 0;  // The longest moves into a row's class, and out of it.
  };

  virtual Movement movement() const = 0;
};

}  // namespace pyprep
