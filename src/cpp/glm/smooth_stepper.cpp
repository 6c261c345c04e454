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
  SmoothStepper(Objective& objective, Array variances)
      : objective_(objective),
        costs_(objective.costs()),
        size_(objective.features + 1),
        outputs_(objective.outputs),
        variances_(std::move(variances)) {
    const Index all = size_ * outputs_;
    coupled_ = costs_.remote || outputs_ == 1 ||
               hessian_cost(objective.rows, all, {}) + cholesky_cost(all) < 4 * costs_.pass + 50e3;
    const Index block = coupled_ ? all : size_;
    const double allowance = std::max(8e6, 0.05 * volume(objective.rows, size_));
    can_factor_ = costs_.remote || ((size_ <= objective.rows || size_ <= 256) && block <= 4096 &&
                                    volume(block, all) <= 2 * allowance);
    // As many rows as a pass would pay for, and enough to be of use.
    fidelity_.float32 = !costs_.remote && hessian_cost(objective.rows, block, {}) > 200e3;
    const double row_cost = hessian_cost(1, block, {kInfinity, fidelity_.float32}) * blocks();
    fidelity_.rows = std::max(6 * volume(block), (0.7 * costs_.pass + 50e3) / row_cost);
    if (costs_.remote || 1.5 * fidelity_.rows > volume(objective.rows)) fidelity_.rows = kInfinity;
  }

  Step propose(const StepRequest& request) override {
    const Array& l2 = request.penalty.l2;
    const Matrix gradient = request.gradient ? *request.gradient : objective_.gradient();
    curvature_ = objective_.total_curvature();
    if (worth_building()) build(l2);
    if (factors_.empty()) prepare_diagonal(l2);

    Matrix residual = -gradient, search = allocate(size_, outputs_, "the solver's vectors");
    add_scaled_rows(rows_of(residual, {0, size_}), Array(-l2).data(), request.weights.data());
    Matrix preconditioned = allocate(size_, outputs_, "the solver's vectors");
    Step step;
    step.values.setZero(size_ * outputs_);
    double rho = precondition(residual, search);
    const double first_rho = rho;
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
      const double latest = share * rho / 2;
      step.gain += latest;
      const double next_rho = precondition(residual, preconditioned);
      step.conclusive =
          share == 0 || accurate(request, step.gain, latest, next_rho / first_rho, iterations + 1);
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
    return can_factor_ && (factors_.empty() || drift_ > 0.1 || (coupled_ && !exact()));
  }

  bool worth_building() const {
    if (!can_factor_) return false;
    const bool cheap = build_cost() < 2 * costs_.pass + 100e3;
    if (factors_.empty()) return cheap || wasted_ > 0.4 * build_cost();
    if (stale_ || costs_.remote || (build_cost() < 100e3 && drift_ > 0)) return true;
    return drift_ > 0.1 && (cheap || wasted_ > 0.7 * build_cost());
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
  void prepare_diagonal(const Array& l2) {
    const double share = costs_.sparse ? 0.02 : 1;
    const Array by_output = curvature_.array().max(1e-12 * curvature_.maxCoeff());
    inverse_diagonal_.resize(size_, outputs_);
    for_ranges(size_, 2 * volume(outputs_), [&](Range r) {
      for (Index j = r.begin; j < r.end; ++j) {
        const double variance = j + 1 == size_ ? variances_[j] : share * variances_[j];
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
  bool accurate(const StepRequest& request, double gain, double latest, double reduction,
                Index iterations) const {
    if (costs_.remote || costs_.pass < 20e3) return reduction <= 1e-6;
    if (gain <= request.decisive_gain) {
      // The fit ends here, so the gain must not be a gross underestimate.
      if (factors_.empty() && volume(iterations) * latest > 0.5 * gain && reduction > 1e-4)
        return false;
      return reduction <= (factors_.empty() ? 0.02 : 0.1);
    }
    const double needed = 0.1 * request.decisive_gain / gain;
    return reduction <=
           std::clamp(std::max(std::sqrt(gain / request.objective), needed), 1e-3, 0.1);
  }

  Objective& objective_;
  const Costs costs_;
  const Index size_, outputs_;
  const Array variances_;
  bool coupled_;  // Whether one factor spans all outputs, or each has its own.
  bool can_factor_;
  Fidelity fidelity_;
  std::vector<Cholesky> factors_;
  Matrix damping_, inverse_diagonal_;
  Vector curvature_;
  double drift_ = 0;   // Since the factors were built.
  double wasted_ = 0;  // Nanoseconds of passes that an exact factor would have saved since then.
  bool stale_ = false;
};

}  // namespace

std::unique_ptr<Stepper> make_smooth_stepper(Objective& objective, Array variances) {
  return std::make_unique<SmoothStepper>(objective, std::move(variances));
}

}  // namespace pyprep
