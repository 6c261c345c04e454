// The objective on data held elsewhere. Each new point costs one round, which brings back the loss,
// the gradient and the Hessian together; everything else is then answered here.
#pragma once

#include <functional>

#include "glm/objective.h"

namespace pyprep {

// Sums over some rows. Those of different rows add up.
struct Evaluation {
  Loss::Totals totals;
  Matrix gradient;
  Matrix hessian;  // Over all coordinates.
};

using Evaluate = std::function<Evaluation(const Matrix& weights)>;

class RemoteObjective final : public Objective {
 public:
  // `reach` is the largest magnitude in each standardised column, the intercept's last.
  RemoteObjective(Index rows, Index outputs, Array reach, bool outliers, Evaluate evaluate)
      : Objective(rows, reach.size() - 1, outputs, Family::kLogistic),
        reach_(std::move(reach)),
        outliers_(outliers),
        evaluate_(std::move(evaluate)) {}

  Costs costs() const override { return {0, kInfinity, false, outliers_, true}; }
  Loss::Totals totals() const override { return here_.totals; }
  Vector total_curvature() const override { return here_.hessian.diagonal().tail(outputs); }
  Matrix gradient() override { return here_.gradient; }
  bool focus(const Indices&) override { return false; }
  Vector gradient(const Indices& coordinates) override { return flat(here_.gradient)(coordinates); }

  // With the whole Hessian at hand, no stepper asks for these.
  std::vector<Matrix> hessians_by_output(Fidelity) override { return {}; }
  Matrix hessian_diagonal(const Array&) override { return {}; }
  Matrix look_ahead(const Vector&) override { return {}; }
  std::unique_ptr<Quadratic> column_model(const Indices&, double) override { return nullptr; }

  void move_to(const Matrix& weights) override {
    weights_ = weights;
    here_ = evaluate_(weights_);
  }

  Matrix hessian(const Indices& coordinates, Fidelity) override {
    return here_.hessian(coordinates, coordinates);
  }

  void set_direction(const Indices& coordinates, const Vector& values) override {
    direction_.setZero(weights_.rows(), outputs);
    flat(direction_)(coordinates) = values;
  }

  Matrix hessian_times(const Matrix& v) override {
    last_vector_ = v;
    Matrix product(v.rows(), v.cols());
    flat(product) = here_.hessian * flat(v).matrix();
    return product;
  }

  void add_to_direction(double share, bool first) override {
    if (first) direction_.setZero(weights_.rows(), outputs);
    direction_ += share * last_vector_;
  }

  Probe probe(double length) override {
    probed_ = length;
    there_ = evaluate_(weights_ + length * direction_);
    return {there_.totals.loss, (flat(there_.gradient) * flat(direction_)).sum()};
  }

  void advance(double length) override {
    if (length != probed_) probe(length);
    weights_ += length * direction_;
    here_ = std::move(there_);
  }

  // The rows are out of reach, but the columns' extremes bound how far one weight moves them. A
  // step that moves them far and gains almost nothing is taken to be inward, though not for sure.
  Movement movement() const override {
    const double largest = (reach_.matrix().asDiagonal() * direction_).cwiseAbs().maxCoeff();
    return {largest, largest > 0.3 ? 1e-3 * largest : largest};
  }

 private:
  Array reach_;
  bool outliers_;
  Evaluate evaluate_;
  Matrix weights_, direction_, last_vector_;
  Evaluation here_, there_;
  double probed_ = 0;
};

}  // namespace pyprep
