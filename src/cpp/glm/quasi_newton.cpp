#include "glm/quasi_newton.h"

#include <numeric>

#include "base/host.h"
#include "base/product.h"
#include "glm/line_search.h"

namespace pyprep {
namespace {

constexpr const char* kPurpose = "the solver's vectors";

using History = Strided<const float>;

// The product of each remembered vector with v.
Vector dots(History history, const Matrix& v) {
  return sum_ranges(Partition(v.size(), 0.2 * volume(history.rows), 0, 16), [&](Range r) {
    Vector sums = Vector::Zero(history.rows);
    multiply_add(target(sums), history.col_range(r), view(flat(v).segment(r.begin, r.size())));
    return sums;
  });
}

// out = factor * from + the remembered vectors, each times its share.
template <class Dense>
void combine(Dense& out, double factor, const Matrix& from, History history, const Vector& shares) {
  for_ranges(out.size(), 0.2 * volume(history.rows + 2), [&](Range task) {
    task.in_steps(2048, [&](Range r) {
      auto own = flat(out).segment(r.begin, r.size());
      own = factor * flat(from).segment(r.begin, r.size());
      multiply_add(target(own), history.col_range(r).transposed(), view(shares));
    });
  });
}

}  // namespace

QuasiNewton::QuasiNewton(Objective& objective, const Preconditioner& preconditioner,
                         const Penalty& penalty, Matrix& weights, double tolerance)
    : objective_(objective),
      preconditioner_(preconditioner),
      penalty_(penalty),
      weights_(weights),
      rows_(weights.rows(), volume(weights.cols()), 0, 8),
      dense_(!objective.costs().sparse),
      tolerance_(std::max(tolerance, 1e-11)),
      value_(objective.totals().loss + penalty.value(weights)),
      unit_(1 / value_),
      gradient_(objective.gradient()),
      scratch_(allocate(weights.rows(), weights.cols(), kPurpose)),
      preconditioned_(allocate(weights.rows(), weights.cols(), kPurpose)) {
  for_ranges(rows_, [&](Range r) { add_scaled_rows(gradient_, penalty.l2, weights, r); });
  most_left_ = most_gain_left(penalty, gradient_, objective.total_curvature());
  // As many as cost a fifth of a pass to consult.
  const double affordable = 0.2 * objective.costs().pass / volume(weights.size());
  const Index depth = static_cast<Index>(std::clamp(affordable, 5.0, 16.0));
  moves_ = allocate<float>(depth, weights.size(), kPurpose);
  changes_ = allocate<float>(depth, weights.size(), kPurpose);
  overlaps_.setZero(depth, depth);
  slopes_.setZero(depth);
  step_.values.resize(weights.size());
}

// The two-loop recursion, on the products of the remembered vectors and not on the vectors.
void QuasiNewton::find_direction() {
  const Index depth = moves_.rows(), count = std::min(steps(), depth);
  const History moves = view(moves_).row_range({0, count});
  const History changes = view(changes_).row_range({0, count});
  const auto slot = [&](Index age) { return (steps() - 1 - age) % depth; };
  Vector first = Vector::Zero(count), second = Vector::Zero(count);
  for (Index age = 0; age < count; ++age) {
    const Index i = slot(age);
    first[i] = (slopes_[i] - overlaps_.row(i).head(count).dot(first)) / overlaps_(i, i);
  }
  combine(scratch_, -unit_, gradient_, changes, first);
  preconditioner_.apply(scratch_, preconditioned_);
  const Vector pulls = stretch_ / unit_ * dots(changes, preconditioned_);
  for (Index age = count - 1; age >= 0; --age) {
    const Index i = slot(age);
    second[i] = -first[i] - (pulls[i] + overlaps_.col(i).head(count).dot(second)) / overlaps_(i, i);
  }
  combine(step_.values, stretch_ / unit_, preconditioned_, moves, second);
}

// Expects the step's change of gradient in scratch_, and its gain in gains_.
void QuasiNewton::remember(double length) {
  const Index depth = moves_.rows(), newest = (steps() - 1) % depth;
  const Index count = std::min(steps(), depth);
  for_ranges(weights_.size(), 1, [&](Range r) {
    const auto part = Eigen::seqN(r.begin, r.size());
    moves_(newest, part) = (length * step_.values(part)).cast<float>();
    changes_(newest, part) = (unit_ * flat(scratch_)(part)).cast<float>();
  });
  slopes_[newest] = unit_ * length * step_.slope;
  const Vector slopes = unit_ * dots(view(moves_).row_range({0, count}), gradient_);
  overlaps_.col(newest).head(count) = slopes - slopes_.head(count);
  slopes_.head(count) = slopes;
  stretch_ = overlaps_(newest, newest) / (unit_ * preconditioner_.apply(scratch_, preconditioned_));
}

bool QuasiNewton::step() {
  if (most_left_ < tolerance_ * value_) return false;
  find_direction();
  const Index outputs = weights_.cols();
  const Eigen::Map<const Matrix> direction(step_.values.data(), weights_.rows(), outputs);
  const auto along = [&](Range r) { return flat(direction.middleRows(r.begin, r.size())); };
  const double slope =
      sum_ranges(rows_, [&](Range r) { return (flat(rows_of(gradient_, r)) * along(r)).sum(); });
  const double least = (proving_ ? 1e-3 : 0.25) * tolerance_ * value_;
  if (!(-slope > least && -slope < kInfinity)) return false;
  step_.slope = slope;
  step_.gain = -slope / 2;

  // A dense table is read once for both the margins and the gradient after the full step. Within
  // `reach` of there the curvature changes little, and the gradient lies on the same line. Stopping
  // short at the edge of that loses less than reading the table again would cost.
  const Vector curvature = objective_.total_curvature();
  const double drift = std::sqrt(-slope / curvature.sum()), loss = objective_.totals().loss;
  Matrix next = dense_ ? objective_.look_ahead(step_.values) : Matrix();
  if (!dense_) objective_.set_direction({}, step_.values);
  const LineSearch line =
      search_line(objective_, step_, weights_, penalty_, loss, value_, 64, /*rough=*/true);
  const double reach = std::min(0.7, 0.2 / (line.length * drift));
  const bool on_line = dense_ && line.length > 1 - reach;
  const double length = on_line ? std::min(line.length, 1 + reach) : line.length;
  objective_.advance(length);
  if (length == 0) return false;
  interpolated_ = on_line && length != 1;
  if (!on_line) next = objective_.gradient();
  for_ranges(rows_, [&](Range r) {
    auto weights = flat(rows_of(weights_, r)), gradient = flat(rows_of(gradient_, r));
    auto change = flat(rows_of(scratch_, r));
    weights += (on_line ? 1 : length) * along(r);
    add_scaled_rows(next, penalty_.l2, weights_, r);
    if (on_line) weights += (length - 1) * along(r);
    change = (on_line ? length : 1) * (flat(rows_of(next, r)) - gradient);
    gradient += change;
  });
  // The gradient is exact where it was taken, and the point reached is no worse.
  if (line.gain < 1e3 * tolerance_ * value_) most_left_ = most_gain_left(penalty_, next, curvature);
  gains_.push_back(length == line.length
                       ? line.gain
                       : value_ - objective_.totals().loss - penalty_.value(weights_));
  value_ -= gains_.back();
  remember(length);
  return stretch_ > 0;
}

double QuasiNewton::steps_left() {
  if (steps() < 4) return 8;
  const Index window = std::max<Index>(2, steps() / 5);
  const double recent = std::accumulate(gains_.end() - window, gains_.end(), 0.0);
  const double before = std::accumulate(gains_.end() - 2 * window, gains_.end() - window, 0.0);
  if (!(recent > 0)) return 0;
  const double rate = std::min(recent / before, 0.8);
  const auto steps_from = [&](double left) {
    return volume(window) * std::log(tolerance_ * value_ / left) / std::log(rate);
  };
  const double to_optimum = steps_from(recent * rate / (1 - rate));
  if (most_left_ < tolerance_ * value_) return 0;
  if (to_optimum > 0) return to_optimum;
  const double to_proof = steps_from(most_left_ / 4);
  proving_ = dense_ && to_proof < 4;
  return proving_ ? to_proof : 0;
}

}  // namespace pyprep
