// A logistic objective that makes most of its passes over a rounded copy of the table.
//
// The optimum for the copy lies near the true one. One pass over the table there gives the true
// gradient, and a linear term gives the copy that gradient too. Solving again then gains about four
// more digits, and shows how many were missing. This is defect correction (Stetter, 1978). Where
// the copy proves too coarse, the fit goes on without it.
#pragma once

#include "glm/fit.h"
#include "glm/local_objective.h"
#include "linalg/rounded_design.h"

namespace pyprep {

class RoundedObjective final : public LocalObjective {
 public:
  // Whether the copy would repay its making, and be small enough.
  static bool suits(const Table& x, const Loss& loss, const FitOptions& options);

  // `moments` are those of the design's table.
  RoundedObjective(const Design& design, const Moments& moments, const Loss& loss,
                   double intercept);

  // Takes the place of the plain `minimize`.
  NewtonSummary minimize(Stepper& stepper, const Penalty& penalty, Matrix& weights,
                         const NewtonOptions& options, const Monitor& monitor);

  // Only for the smooth stepper, which asks for all coordinates.
  Costs costs() const override;
  void move_to(const Matrix& weights) override;
  Loss::Totals totals() const override;
  Matrix gradient() override;
  void set_direction(const Indices& coordinates, const Vector& values) override;
  Matrix look_ahead(const Vector& values) override;
  Matrix hessian_times(const Matrix& v) override;
  void add_to_direction(double share, bool first) override;
  Probe probe(double length) override;
  void advance(double length) override;

 private:
  Design::RoundTrip pass(View v, Index sum_count, const Design::Link& link) const override;
  HessianBuilder& builder() override {
    return on_copy_ ? copy_hessian_ : LocalObjective::builder();
  }
  void use_table(const Matrix& weights);
  void use_copy(bool tilted);
  double blur(const Penalty& penalty) const;
  Matrix with_tilt(Matrix gradient) const;
  double tilt_along(const double* direction) const;

  RoundedDesign copy_;
  HessianBuilder copy_hessian_;
  bool uncorrelated_;
  bool on_copy_ = true;
  std::unique_ptr<Stepper> exact_stepper_;  // Once the copy has been given up.
  Matrix known_gradient_;                   // At the current point, or empty.
  Matrix tilt_;                             // The linear term, or empty.
  // Its value at the current point, and its slopes along the direction and the last vector.
  double tilt_value_ = 0, tilt_slope_ = 0, last_slope_ = 0;
};

}  // namespace pyprep
