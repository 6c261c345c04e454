// Newton steps by preconditioned conjugate gradients. Products with the Hessian are exact, so the
// preconditioner affects only the time taken. It starts as a diagonal, and becomes the Cholesky
// factor of a sampled Hessian once the passes it would have saved have cost as much as building it.
#include <numeric>

#include "base/host.h"
#include "base/parallel.h"
#include "glm/hessian.h"
#include "glm/stepper.h"
#include "linalg/cholesky.h"

namespace pyprep {
namespace {

constexpr Index kMostIterations = 2000;

// Runs body on ranges of a matrix's rows, and sums what it returns.
template <class Body>
double sum_over_rows(const Matrix& m, Body&& body) {
  return sum_ranges(Partition(m.rows(), volume(m.cols()), 0, 8), body);
}

// Adds each row of x, times its factor, to out.
void add_scaled_rows(MatrixMap out, const double* factors, const double* x) {
  const Eigen::Map<const Array> f(factors, out.rows());
  const Eigen::Map<const Matrix> in(x, out.rows(), out.cols());
  if (out.cols() == 1) {
    flat(out) += f * flat(in);
  } else {
    out += f.matrix().asDiagonal() * in;
  }
}

class SmoothStepper final : public Stepper {
 public:
  explicit SmoothStepper(Objective& objective)
      : objective_(objective),
        costs_(objective.costs()),
        size_(objective.features + 1),
        outputs_(objective.outputs) {
    const Index all = size_ * outputs_;
    coupled_ = costs_.remote || outputs_ == 1 || (costs_.exact && all <= 1024) ||
               hessian_cost(objective.rows, all, {}) + cholesky_cost(all) < 4 * costs_.pass + 50e3;
    const Index block = coupled_ ? all : size_;
    const double allowance = std::max(8e6, 0.05 * volume(objective.rows, size_));
    can_factor_ = costs_.remote || ((size_ <= objective.rows + 1 || size_ <= 256) &&
                                    block <= 4096 && volume(block, all) <= 2 * allowance);
    // As many rows as a pass would pay for, and enough to be of use.
    fidelity_.float32 = !costs_.exact && hessian_cost(objective.rows, block, {}) > 200e3;
    const double row_cost = hessian_cost(1, block, {kInfinity, fidelity_.float32}) * blocks();
    fidelity_.rows = std::max(6 * volume(block), (0.7 * costs_.pass + 50e3) / row_cost);
    if (costs_.exact || 1.5 * fidelity_.rows > volume(objective.rows)) fidelity_.rows = kInfinity;
  }

  Step propose(const StepRequest& request) override {
    const Matrix gradient = request.gradient ? *request.gradient : objective_.gradient();
    Matrix residual = -gradient, search = allocate(size_, outputs_, "the solver's vectors");
    Array l2 = -request.penalty.l2;
    add_scaled_rows(rows_of(residual, {0, size_}), l2.data(), request.weights.data());
    l2 = -l2;
    for (Index j = 0; request.damping.active() && j < size_; ++j) {
      l2[j] += request.damping.of(j, residual.row(j).lpNorm<Eigen::Infinity>());
    }
    curvature_ = objective_.total_curvature();
    // A factor with damping in it would hide the weakest directions for good.
    stale_ |= damped_ && !request.damping.active();
    if (worth_building()) {
      build(l2);
      damped_ = request.damping.active();
    }
    if (factors_.empty()) prepare_diagonal(l2, request.penalty.variances);

    Matrix preconditioned = allocate(size_, outputs_, "the solver's vectors");
    Step step;
    step.values.setZero(size_ * outputs_);
    double rho = precondition(residual, search);
    const double first_rho = rho;
    // The Gauss-Radau bound on twice the gain that is left (Meurant and Tichy, 2013). A diagonal
    // can hide a nearly collinear pair of columns, which a factor would show.
    double left = factors_.empty() ? rho / least_eigenvalue_ : 0;
    Index iterations = 0;
    for (; iterations < kMostIterations && !step.conclusive; ++iterations) {
      Matrix image = objective_.hessian_times(search);
      const double curvature = sum_over_rows(image, [&](Range r) {
        const auto direction = flat(rows_of(search, r));
        add_scaled_rows(rows_of(image, r), &l2[r.begin], direction.data());
        if (!factors_.empty()) flat(rows_of(image, r)) += flat(rows_of(damping_, r)) * direction;
        return (flat(rows_of(image, r)) * direction).sum();
      });
      const double share = curvature > 0 && rho > 0 ? rho / curvature : 0;
      objective_.add_to_direction(share, iterations == 0);
      sum_over_rows(image, [&](Range r) {
        step.values.segment(r.begin * outputs_, r.size() * outputs_).array() +=
            share * flat(rows_of(search, r));
        flat(rows_of(residual, r)) -= share * flat(rows_of(image, r));
        return 0.0;
      });
      step.gain += share * rho / 2;
      const double next_rho = precondition(residual, preconditioned);
      if (factors_.empty() && next_rho > 0) {
        const double rest = std::max(left - share * rho, 1e-3 * left * kEpsilon);
        left = next_rho * rest / (least_eigenvalue_ * rest + next_rho);
      }
      step.conclusive = share == 0 || accurate(request, step.gain, left / 2, next_rho / first_rho);
      if (!step.conclusive && better_available() &&
          volume(iterations) * costs_.pass > 2 * build_cost() + 2 * costs_.pass) {
        break;
      }
      sum_over_rows(image, [&](Range r) {
        auto direction = flat(rows_of(search, r));
        direction = flat(rows_of(preconditioned, r)) + next_rho / rho * direction;
        return 0.0;
      });
      rho = next_rho;
    }
    const double spent = volume(std::max<Index>(iterations - 1, 0)) * costs_.pass;
    wasted_ += spent;
    last_spent_ = spent;
    digits_left_ = std::log10(std::max(step.gain, 1e-300) /
                              std::max(request.decisive_gain, 1e-20 * request.objective));
    if (drift_ == 0 && !factors_.empty() && spent > 2 * build_cost()) improve();
    step.loss_slope = flat(gradient).matrix().dot(step.values);
    return step;
  }

  void record(const Step& step, double length) override {
    drift_ += drift_of(step, length, curvature_.sum(), objective_.family);
  }

  void restart() override { drift_ += 0.3; }

 private:
  double blocks() const { return coupled_ ? 1 : volume(outputs_); }

  double build_cost() const {
    if (costs_.remote) return 0;
    const Index block = coupled_ ? size_ * outputs_ : size_;
    return blocks() * (hessian_cost(objective_.rows, block, fidelity_) + cholesky_cost(block));
  }

  bool exact() const { return fidelity_.rows == kInfinity && !fidelity_.float32; }

  bool better_available() const {
    return can_factor_ && (factors_.empty() || drift_ > 0 || (coupled_ && !exact()));
  }

  bool worth_building() const {
    if (!can_factor_) return false;
    const bool cheap = build_cost() < 2 * costs_.pass + 100e3;
    if (costs_.exact) return true;
    // Newton steps gain about two digits each, and a factor does not save them their first passes.
    const double steps_left = std::max(1.0, digits_left_ / 2);
    const bool repays = steps_left * (last_spent_ - costs_.pass) > 0.7 * build_cost();
    if (factors_.empty()) return cheap || (repays && wasted_ > 0.4 * build_cost());
    if (stale_ || (build_cost() < 100e3 && drift_ > 0)) return true;
    return drift_ > 0.1 ? cheap || (repays && wasted_ > 0.7 * build_cost())
                        : wasted_ > 1.5 * build_cost() && drift_ > 0;
  }

  // Takes more rows the next time, or more digits if it has them all.
  void improve() {
    if (exact() || (fidelity_.rows == kInfinity && !coupled_)) return;
    if (fidelity_.rows == kInfinity) fidelity_.float32 = false;
    fidelity_.rows *= 2;
    if (fidelity_.rows > volume(objective_.rows)) fidelity_.rows = kInfinity;
    stale_ = true;
  }

  void build(const Array& l2) {
    std::vector<Matrix> hessians;
    if (coupled_) {
      Indices all(size_ * outputs_);
      std::iota(all.begin(), all.end(), 0);
      hessians.push_back(objective_.hessian(all, fidelity_));
    } else {
      hessians = objective_.hessians_by_output(fidelity_);
    }
    factors_.assign(hessians.size(), {});
    damping_.resize(size_, outputs_);
    const Index block = hessians[0].rows(), repeat = block / size_;
    for_ranges(Partition(length(hessians), cholesky_cost(block)), [&](Range some) {
      for (Index k = some.begin; k < some.end; ++k) {
        Matrix h = std::move(hessians[k]);
        for (Index c = 0; c < block; ++c) {
          // The same damping in the products keeps the step finite along collinear columns.
          damping_(c / repeat, k + c % repeat) = damping_for({}) * h(c, c);
          h(c, c) += l2[c / repeat];
        }
        factors_[k] = Cholesky(h, damping_for(fidelity_));
      }
    });
    wasted_ = drift_ = 0;
    stale_ = false;
    const auto weak = [](const Cholesky& f) { return f.least_pivot() < kLeastFloat32Pivot; };
    if (fidelity_.float32 && std::any_of(factors_.begin(), factors_.end(), weak)) {
      fidelity_.float32 = false;
      build(l2);
    }
  }

  // Frequent words both dominate a sparse table's curvature and share it, so dividing by all of it
  // does harm. A small share still evens out columns in very different units.
  void prepare_diagonal(const Array& l2, const Array& variances) {
    const double share = costs_.sparse ? 0.2 : 1;
    const Array by_output = curvature_.array().max(1e-12 * curvature_.maxCoeff());
    const Array ratios = l2 / (l2 + share * by_output.maxCoeff() * variances);
    least_eigenvalue_ =
        std::max(1e-12, (variances > 0).select(ratios, 1).head(size_ - 1).minCoeff() / 2);
    inverse_diagonal_.resize(size_, outputs_);
    for_ranges(size_, 2 * volume(outputs_), [&](Range r) {
      for (Index j = r.begin; j < r.end; ++j) {
        const double variance = j + 1 == size_ ? variances[j] : share * variances[j];
        for (Index k = 0; k < outputs_; ++k) {
          const double diagonal = l2[j] + variance * by_output[k];
          inverse_diagonal_(j, k) = diagonal > 0 ? 1 / diagonal : 0;
        }
      }
    });
  }

  // Returns residual' out.
  double precondition(Matrix& residual, Matrix& out) {
    if (coupled_ && !factors_.empty()) {
      flat(out) = factors_[0].solve(Vector(flat(residual)));
    } else {
      for_ranges(Partition(length(factors_), 0.4 * volume(size_, size_)), [&](Range some) {
        for (Index k = some.begin; k < some.end; ++k) {
          out.col(k) = factors_[k].solve(Vector(residual.col(k)));
        }
      });
    }
    return sum_over_rows(out, [&](Range r) {
      auto block = rows_of(out, r);
      const auto given = flat(rows_of(residual, r));
      if (factors_.empty()) flat(block) = given * flat(rows_of(inverse_diagonal_, r));
      // Adding one vector to every class changes no probability, and the optimum has none of it.
      for (Index j = 0; outputs_ > 1 && j < r.size(); ++j)
        block.row(j).array() -= block.row(j).mean();
      return (flat(block) * given).sum();
    });
  }

  // Far from the optimum a rough step does as well as an exact one.
  bool accurate(const StepRequest& request, double gain, double left, double reduction) const {
    if (reduction <= 1e-26) return true;
    const bool decisive = gain <= request.decisive_gain;
    if (decisive && left > std::max(request.allowed_excess, gain / 4)) return false;
    if (costs_.exact && decisive) return reduction <= 1e-12;
    if (costs_.remote || costs_.pass < 20e3) return reduction <= 1e-4;
    if (decisive) return reduction <= 0.05 || (factors_.empty() && gain < request.allowed_excess);
    const double needed = 0.1 * request.decisive_gain / gain;
    return reduction <=
           std::clamp(std::max(std::sqrt(gain / request.objective), needed), 1e-3, 0.1);
  }

  Objective& objective_;
  const Costs costs_;
  const Index size_, outputs_;
  bool coupled_;  // Whether one factor spans all outputs, or each has its own.
  bool can_factor_;
  Fidelity fidelity_;
  std::vector<Cholesky> factors_;
  Matrix damping_, inverse_diagonal_;
  double least_eigenvalue_ = 0;  // Of the Hessian over that diagonal; the penalty bounds it.
  Vector curvature_;
  double drift_ = 0;   // Since the factors were built.
  double wasted_ = 0;  // Nanoseconds of passes that an exact factor would have saved since then.
  double last_spent_ = 0, digits_left_ = 0;  // Of the last step.
  bool stale_ = false, damped_ = false;
};

}  // namespace

std::unique_ptr<Stepper> make_smooth_stepper(Objective& objective) {
  return std::make_unique<SmoothStepper>(objective);
}

}  // namespace pyprep
