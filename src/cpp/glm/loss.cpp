#include "glm/loss.h"

#include <cmath>

#include "base/simd.h"
#include "linalg/softmax.h"

namespace pyprep {
namespace {

// Probabilities stop at exp(-300), so that their products stay clear of denormal numbers.
constexpr double kDepth = 300;

// The sum of weight * log(1 + x). Without weights, (1 + a)(1 + b) = 1 + (a + b + ab) folds sixteen
// terms into one logarithm, and keeps the digits of small ones.
double sum_log_one_plus(Array x, const double* weights) {
  Index size = x.size();
  if (weights) return (Eigen::Map<const Array>(weights, size) * log_one_plus(x)).sum();
  for (int level = 0; level < 4 && size > 8; ++level) {
    const Index half = size / 2;
    size -= half;
    x.head(half) += x.segment(size, half) * (1 + x.head(half));
  }
  return log_one_plus(x.head(size)).sum();
}

Loss::Totals derive_binary(Index n, const std::int32_t* PYPREP_RESTRICT labels,
                           const double* weights, double* PYPREP_RESTRICT z,
                           double* PYPREP_RESTRICT residuals, double* PYPREP_RESTRICT curvature) {
  Eigen::Map<Array> margins(z, n);
  Array tails = (-margins.abs()).max(-kDepth).exp();
  const double* PYPREP_RESTRICT tail = tails.data();
  Array wrong_rows(n);
  double* PYPREP_RESTRICT wrong = wrong_rows.data();
  for (Index i = 0; i < n; ++i) {
    const double away = 1 - 2 * static_cast<double>(labels[i]), error = away * z[i];
    const double likely = 1 / (1 + tail[i]), unlikely = tail[i] * likely;
    residuals[i] = away * (error >= 0 ? likely : unlikely);
    curvature[i] = likely * unlikely;
    wrong[i] = error >= 0 ? 1.0 : 0.0;
    z[i] = error >= 0 ? error : 0.0;
  }
  if (weights) {
    const Eigen::Map<const Array> w(weights, n);
    Eigen::Map<Array>(residuals, n) *= w;
    Eigen::Map<Array>(curvature, n) *= w;
    margins *= w;
    wrong_rows *= w;
  }
  return {margins.sum() + sum_log_one_plus(std::move(tails), weights), wrong_rows.sum()};
}

}  // namespace

Loss::Totals Loss::derive(Range rows, MatrixMap margins, MatrixMap residuals,
                          MatrixMap state) const {
  const Index n = rows.size();
  const double* w = weights ? weights + rows.begin : nullptr;
  if (family == Family::kSquared) {
    flat(margins) -= Eigen::Map<const Array>(targets + rows.begin, n);
    w ? void(std::copy_n(w, n, state.data())) : void(state.setOnes());
    flat(residuals) = flat(state) * flat(margins);
    return {(flat(residuals) * flat(margins)).sum() / 2, kInfinity};
  }
  if (outputs == 1) {
    return derive_binary(n, labels + rows.begin, w, margins.data(), residuals.data(), state.data());
  }
  const Softmax softmax(margins, state, kDepth);
  Totals totals{sum_log_one_plus(softmax.rest, w), 0};
  residuals = state;
  for (Index i = 0; i < n; ++i) {
    const Index label = labels[rows.begin + i];
    const bool on_top = label == softmax.top[i];
    const double s = weight(rows.begin + i), p = state(i, label);
    residuals(i, label) = on_top ? -softmax.rest[i] * p : p - 1;
    if (w) residuals.row(i) *= s;
    totals.loss -= s * margins(i, label);
    totals.errors += on_top && softmax.rest[i] < 1 ? 0 : s;
  }
  return totals;
}

void Loss::apply_curvature(Range rows, const double* state, MatrixMap v) const {
  const Eigen::Map<const Matrix> p(state, v.rows(), outputs);
  if (outputs == 1) {
    flat(v) *= flat(p);
    return;
  }
  simd::with_width(outputs, [&](auto classes) {
    for (Index i = 0; i < v.rows(); ++i) {
      const auto row = simd::short_row(state + i * classes, classes);
      auto values = simd::short_row(&v(i, 0), classes);
      const double mean = (row * values).sum();
      values = weight(rows.begin + i) * row * (values - mean);
      values -= values.sum() * row;  // They sum to zero, but the likeliest class's entry cancels.
    }
  });
}

Vector Loss::target_summary(Index rows) const {
  Vector summary = Vector::Zero(std::max<Index>(outputs, 2));
  for (Index i = 0; i < rows; ++i) {
    summary[family == Family::kSquared ? 0 : labels[i]] += weight(i);
    if (family == Family::kSquared) summary[1] += weight(i) * targets[i];
  }
  return summary;
}

Vector Loss::null_intercepts(const Vector& summary) const {
  if (family == Family::kSquared) return Vector::Constant(1, summary[1] / summary[0]);
  const Array logs = (summary.array() / summary.sum()).max(1e-17).log();
  if (outputs == 1) return Vector::Constant(1, logs[1] - logs[0]);
  return logs - logs.mean();
}

}  // namespace pyprep
