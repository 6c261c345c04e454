#include "glm/rounded_objective.h"

#include <cmath>

#include "base/host.h"

namespace pyprep {
namespace {

constexpr Index kMostIterations = 25;        // On the copy.
constexpr double kOverhead = 20e3;           // Nanoseconds of a step besides its rows.
constexpr double kLeastTolerance = 2.5e-10;  // Float32 products hide smaller gains.

}  // namespace

bool RoundedObjective::suits(const Table& x, const Loss& loss, const FitOptions& options) {
  if (x.sparse() || loss.family != Family::kLogistic || !options.ridge()) return false;
  const auto is_double = [](const ColumnGroup& group) { return group.dtype == DType::kFloat64; };
  const bool doubles = std::all_of(x.groups.begin(), x.groups.end(), is_double);
  const Index width = RoundedDesign::width_for(x.entries());
  const double bytes = volume(width) * x.entries();
  // In short rows the loss takes the time, unless X is too large for any cache. One byte needs more
  // rounds than two.
  const Index least_cols = width == 1 ? 160 : doubles && x.entries() > 4e6 ? 40 : 80;
  return x.cols >= least_cols && options.newton.max_iter >= 20 && bytes > 1e5 &&
         bytes <= (doubles ? 128e6 : 24e6) && can_spare(bytes);
}

RoundedObjective::RoundedObjective(const Design& design, const Moments& moments, const Loss& loss,
                                   double intercept)
    : LocalObjective(design, loss, intercept),
      copy_(design, moments),
      copy_hessian_(copy_.design(), intercept),
      uncorrelated_(design.looks_uncorrelated()) {}

NewtonSummary RoundedObjective::minimize(Stepper& stepper, const Penalty& penalty, Matrix& weights,
                                         const NewtonOptions& options, const Monitor& monitor) {
  NewtonSummary summary;
  bool requested = false;
  // Goes on counting iterations, and gives up below the least objective.
  const auto solve = [&](Stepper& method, NewtonOptions own, double least) {
    const Index done = summary.iterations;
    own.max_iter -= done;
    const auto report = [&](NewtonSummary now, const Matrix& w) {
      now.iterations += done;
      requested = monitor && monitor(now, w);
      return requested || now.objective < least;
    };
    summary = pyprep::minimize(*this, method, penalty, weights, own, report);
    summary.iterations += done;
    return summary.stop == Stop::kConverged;
  };
  const auto value = [&] { return totals().loss + penalty.value(weights); };
  NewtonOptions on_copy{std::max(options.tol, 1e-3),
                        std::min(kMostIterations, options.max_iter / 2)};
  double doubt = 0;  // The most that a tilted round can leave, over what it gains.

  for (bool tilted = false; !exact_stepper_; tilted = true) {
    use_copy(tilted);
    const Matrix start = weights;
    const double before = value();
    // Far from where it was taken, the linear term could promise any gain.
    const bool solved = solve(stepper, on_copy, tilted ? before / 2 : 0);
    const double promised = value(), gain = before - promised;
    const bool settled = tilted && solved && doubt * gain <= 2 * options.tolerance() * before;
    if (requested || settled) return summary;

    use_table(weights);
    if (!(value() <= before * (1 + options.tolerance()))) move_to(weights = start);
    summary.objective = value();
    const double left = most_gain_left(penalty, gradient(), total_curvature());
    if (solved && left <= options.tolerance() * value()) return summary;
    // The two Hessians differ by a factor of at most (1 + sqrt(blur))^2.
    const double stretch = std::pow(1 + std::sqrt(blur(penalty)), 2);
    doubt = std::max((stretch - 1) * std::min(stretch - 1, 2.0), 1e-3);
    // Factors for each class can misjudge the end a few times over.
    on_copy.tol = options.tol / std::sqrt(stretch * (outputs > 1 ? 4 : 1));
    const double miss = std::abs(value() - promised);
    const bool faithful = miss < 0.01 * promised && (!tilted || miss < 0.1 * gain);
    if (!solved || !faithful || on_copy.tolerance() < kLeastTolerance) {
      exact_stepper_ = make_smooth_stepper(*this);
    }
  }
  exact_stepper_->new_penalty();
  solve(*exact_stepper_, options, 0);
  return summary;
}

// The most that the copy's errors add to the curvature in any direction, over the penalty's.
double RoundedObjective::blur(const Penalty& penalty) const {
  const Array errors =
      total_curvature().maxCoeff() * (outputs > 1 ? 2 : 1) * copy_.squared_errors();
  return (errors > 0).select(errors / penalty.l2.head(features), 0).maxCoeff();
}

// One pass gives both the margins and the gradient.
void RoundedObjective::use_table(const Matrix& weights) {
  use_copy(/*tilted=*/false);
  on_copy_ = false;
  move_to(Matrix::Zero(weights.rows(), outputs));
  Matrix exact = look_ahead(flat(weights));
  probe(1);
  advance(1);
  known_gradient_ = std::move(exact);
}

void RoundedObjective::use_copy(bool tilted) {
  known_gradient_ = tilted ? gradient() : Matrix();
  on_copy_ = true;
  tilt_ = tilted ? Matrix(known_gradient_ - gradient_by_round_trip()) : Matrix();
  tilt_value_ = 0;
}

Matrix RoundedObjective::with_tilt(Matrix gradient) const {
  if (tilt_.size() > 0) gradient += tilt_;
  return gradient;
}

double RoundedObjective::tilt_along(const double* direction) const {
  return (flat(tilt_) * Eigen::Map<const Array>(direction, tilt_.size())).sum();
}

Costs RoundedObjective::costs() const {
  Costs own = LocalObjective::costs();
  if (on_copy_) own.pass = copy_.round_trip_cost(outputs) + 10 * volume(rows, outputs) + kOverhead;
  own.uncorrelated = on_copy_ && uncorrelated_;
  return own;
}

Design::RoundTrip RoundedObjective::pass(View v, Index sum_count, const Design::Link& link) const {
  return on_copy_ ? copy_.round_trip(v, sum_count, link) : LocalObjective::pass(v, sum_count, link);
}

void RoundedObjective::move_to(const Matrix& weights) {
  known_gradient_ = Matrix();
  LocalObjective::move_to(weights);
}

Loss::Totals RoundedObjective::totals() const {
  Loss::Totals own = LocalObjective::totals();
  own.loss += tilt_value_;
  return own;
}

Matrix RoundedObjective::gradient() {
  if (known_gradient_.size() > 0) return known_gradient_;
  return on_copy_ ? with_tilt(gradient_by_round_trip()) : LocalObjective::gradient();
}

void RoundedObjective::set_direction(const Indices& coordinates, const Vector& values) {
  tilt_slope_ = 0;
  for (Index c = 0; tilt_.size() > 0 && c < values.size(); ++c) {
    tilt_slope_ += values[c] * flat(tilt_)[coordinates.empty() ? c : coordinates[c]];
  }
  LocalObjective::set_direction(coordinates, values);
}

Matrix RoundedObjective::look_ahead(const Vector& values) {
  tilt_slope_ = tilt_along(values.data());
  return with_tilt(LocalObjective::look_ahead(values));
}

Matrix RoundedObjective::hessian_times(const Matrix& v) {
  last_slope_ = tilt_along(v.data());
  return LocalObjective::hessian_times(v);
}

void RoundedObjective::add_to_direction(double share, bool first) {
  tilt_slope_ = (first ? 0 : tilt_slope_) + share * last_slope_;
  LocalObjective::add_to_direction(share, first);
}

Objective::Probe RoundedObjective::probe(double length) {
  const Probe own = LocalObjective::probe(length);
  return {own.loss + tilt_value_ + length * tilt_slope_, own.slope + tilt_slope_};
}

void RoundedObjective::advance(double length) {
  LocalObjective::advance(length);
  tilt_value_ += length * tilt_slope_;
  known_gradient_ = Matrix();
}

}  // namespace pyprep
