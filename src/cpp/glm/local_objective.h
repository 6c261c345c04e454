// The objective on a table in this process. Beyond X it holds four arrays of rows x outputs, and a
// packed copy of the working set's columns when those are few.
#pragma once

#include "glm/hessian.h"

namespace pyprep {

class LocalObjective : public Objective {
 public:
  // `intercept` is the value in the intercept's column: 1, or 0 for a model without one.
  // `outliers` says that a few rows may hold nearly all the curvature of a column.
  LocalObjective(Design design, const Loss& loss, double intercept, bool outliers = false);

  Costs costs() const override;
  void move_to(const Matrix& weights) override;
  Loss::Totals totals() const override { return totals_; }
  Vector total_curvature() const override;
  Matrix gradient() override { return gradient_on(design_); }
  bool focus(const Indices& coordinates) override;
  Vector gradient(const Indices& coordinates) override;
  Matrix hessian(const Indices& coordinates, Fidelity fidelity) override;
  std::vector<Matrix> hessians_by_output(Fidelity fidelity) override;
  Matrix hessian_diagonal(const Array& variances) override;
  std::unique_ptr<Quadratic> column_model(const Indices& coordinates, double neglect) override;
  void set_direction(const Indices& coordinates, const Vector& values) override;
  Matrix look_ahead(const Vector& values) override;
  Matrix hessian_times(const Matrix& v) override;
  void add_to_direction(double share, bool first) override;
  Probe probe(double length) override;
  void advance(double length) override;
  Movement movement() const override;

 protected:
  // Every pass that goes there and back is made by this.
  virtual Design::RoundTrip pass(View v, Index sum_count, const Design::Link& link) const {
    return design_.round_trip(v, sum_count, link);
  }
  virtual HessianBuilder& builder() { return hessian_; }  // For all the columns.
  Matrix gradient_by_round_trip() const;

 private:
  struct Packed {
    Packed(Design design, Indices features, double intercept);

    Design design;
    Indices features;  // Ascending.
    HessianBuilder hessian;
  };

  const Design& active() const { return packed_ ? packed_->design : design_; }
  View as_weights(const Vector& v) const { return {v.data(), features + 1, outputs, outputs, 1}; }
  Indices features_of(const Indices& coordinates) const;
  Slots slots_of(const Indices& coordinates) const;
  void pack(const Indices& wanted);
  Matrix gradient_on(const Design& design) const;
  void write_margins(const Design& design, View weights, Matrix& out) const;
  Design::RoundTrip round_trip(View v, const Design::Link& link) const;
  void derive_rows(Range some, const Matrix* direction, double length, MatrixMap moved,
                   Vector& sums);
  void keep_sums(const Vector& sums, double length);
  void derive(const Matrix* direction, double length);

  Design design_;
  Loss loss_;
  double intercept_;
  bool outliers_;
  HessianBuilder hessian_;
  std::unique_ptr<Packed> packed_;
  std::unique_ptr<Packed> spare_;  // Columns that no longer serve, from which the next are drawn.
  Matrix margins_, direction_, state_;
  Matrix scratch_;  // Residuals, until hessian_times writes its margins here.
  Loss::Totals totals_;
  Vector residual_sums_;
  double probed_ = 0, slope_ = 0;
  bool looked_ahead_ = false;  // Whether the first probe has been made already.
};

}  // namespace pyprep
