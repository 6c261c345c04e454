#include "glm/coordinates.h"

namespace pyprep {

Coordinates::Coordinates(const Moments& moments, const FitOptions& options)
    : options_(options),
      features_(length(moments)),
      factors_(options.factors.size() ? options.factors : Array(Array::Ones(features_))),
      variances_(features_ + 1),
      reach_(Array::Ones(features_ + 1)),
      mean_(Vector::Zero(features_)) {
  double l2 = kInfinity;
  for (const Strength& strength : options.path) l2 = std::min(l2, strength.l2);
  const Array spread = column_spread(moments, options.centers());
  const Array floor = (factors_ * l2 / moments[0].weight).sqrt();
  scale_ = (spread > 0).select(1 / spread.max(floor).max(1e-300), 0);
  shares_ = factors_ * scale_;
  least_share_ = (shares_ > 0).select(shares_, kInfinity).minCoeff();
  varying_ = (scale_ > 0).count();
  penalizable_ = (shares_ > 0).count();
  variances_ << (spread * scale_).square(), options.fit_intercept;
  for (Index j = 0; j < features_; ++j) {
    if (options.centers()) mean_[j] = moments[j].mean;
    reach_[j] = std::max({moments[j].max - mean_[j], mean_[j] - moments[j].min, 0.0}) * scale_[j];
  }
}

Penalty Coordinates::penalty(Strength strength) const {
  constexpr double kHuge = 1e300;  // As good as infinite, and still zero when multiplied by zero.
  const double l1 = std::min(strength.l1, kHuge);
  const double own = options_.intercept_scaling > 0 ? 1 / options_.intercept_scaling : 0;
  Penalty penalty{Array(features_ + 1), Array(features_ + 1), variances_, reach_,
                  options_.positive};
  penalty.l1 << (l1 * shares_).min(kHuge), l1 * own;
  penalty.l2 << (strength.l2 * shares_ * scale_).min(kHuge), strength.l2 * own * own;
  penalty.held_features = l1 + strength.l2 > 0 ? penalizable_ : 0;
  if (l1 > 0) penalty.least_l1 = l1 * least_share_;
  penalty.free_features = varying_ - penalty.held_features;
  return penalty;
}

Matrix Coordinates::to_weights(Matrix weights) const {
  auto coef = weights.topRows(features_);
  if (options_.positive) coef = coef.cwiseMax(0);
  weights.bottomRows(1) += mean_.transpose() * coef;
  if (!options_.fit_intercept) weights.bottomRows(1).setZero();
  coef = Vector((scale_ > 0).select(1 / scale_, 0)).asDiagonal() * coef;
  return weights;
}

// Adding zero turns a negative zero into a plain one.
void Coordinates::write_model(const Matrix& weights, const Penalty& penalty,
                              MatrixMap model) const {
  const Index outputs = weights.cols();
  if (outputs == 1) {
    flat(model) << flat(weights).head(features_) * scale_ + 0.0, weights(features_, 0);
  }
  // Unpenalised rows of a softmax can be shifted at will, and are made to sum to zero.
  for (Index j = 0; outputs > 1 && j <= features_; ++j) {
    const bool free = penalty.l1[j] == 0 && penalty.l2[j] == 0;
    const double shift = free ? weights.row(j).mean() : 0, scale = j < features_ ? scale_[j] : 1;
    for (Index k = 0; k < outputs; ++k) model(k, j) = (weights(j, k) - shift) * scale + 0.0;
  }
  auto intercepts = model.col(features_);
  intercepts -= model.leftCols(features_) * mean_;
  if (outputs > 1 && options_.centers()) intercepts.array() -= intercepts.mean();
}

double Coordinates::largest_pull(const Matrix& gradient) const {
  const Array pull = gradient.topRows(features_).cwiseAbs().rowwise().maxCoeff();
  return (shares_ > 0).select(pull / shares_, 0).maxCoeff();
}

}  // namespace pyprep
