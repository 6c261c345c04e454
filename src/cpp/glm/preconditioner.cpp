#include "glm/preconditioner.h"

#include <numeric>

#include "base/host.h"
#include "base/parallel.h"
#include "base/simd.h"
#include "glm/hessian.h"

namespace pyprep {
namespace {

constexpr Index kLargestBlock = 4096;

}  // namespace

Preconditioner::Preconditioner(Objective& objective)
    : objective_(objective),
      costs_(objective.costs()),
      size_(objective.features + 1),
      outputs_(objective.outputs),
      always_current_(costs_.exact()),
      hopeful_(costs_.uncorrelated) {
  const Index rows = objective.rows, all = size_ * outputs_;
  const bool affordable = hessian_cost(rows, all, {}) + cholesky_cost(all) < 4 * costs_.pass + 50e3;
  coupled_ = costs_.remote || outputs_ == 1 || affordable || (costs_.exact() && all <= 1024);
  const Index block = block_size();
  const bool wide = size_ > std::max<Index>(2 * rows + 1, 256);
  const bool fits = volume(block, all) <= std::max(16e6, 0.1 * volume(rows, size_));
  can_factor_ = costs_.remote || (!wide && block <= kLargestBlock && fits);
  if (costs_.remote) return;

  // As many rows as a pass would pay for, and enough to be of use.
  fidelity_.float32 = !costs_.outliers && hessian_cost(rows, block, {}) > 200e3;
  const double row_cost = hessian_cost(1, block, fidelity_) * block_count();
  fidelity_.sample(std::max(6 * volume(block), (0.7 * costs_.pass + 50e3) / row_cost), rows);
}

bool Preconditioner::become_exact() {
  const Index all = size_ * outputs_;
  if (!costs_.affords_exact(all, hessian_cost(objective_.rows, all, {}))) return false;
  fidelity_ = {};
  return coupled_ = can_factor_ = always_current_ = true;
}

bool Preconditioner::blurs() const {
  const auto weak = [](const Cholesky& f) { return f.least_pivot() < 10 * Fidelity{}.rounding(); };
  return std::any_of(factors_.begin(), factors_.end(), weak);
}

double Preconditioner::build_cost() const {
  if (costs_.remote) return 0;
  const Index block = block_size();
  return block_count() * (hessian_cost(objective_.rows, block, fidelity_) + cholesky_cost(block));
}

bool Preconditioner::worth_building() const {
  if (!can_factor_ || (hopeful_ && !always_current_)) return false;
  const double cost = build_cost();
  if (always_current_ || stale_ || (cost < 100e3 && drift_ > 0)) return true;
  const bool cheap = cost < 2 * costs_.pass + 100e3, repays = future_waste_ > 0.7 * cost;
  if (!factored()) return cheap || wasted_ > (repays ? 0.4 : 1.5) * cost;
  if (drift_ > 0.1) return cheap || (repays && wasted_ > 0.7 * cost);
  return drift_ > 0 && wasted_ > 1.5 * cost;
}

void Preconditioner::update(const Array& l2, const Array& variances, const Vector& curvature,
                            bool damped) {
  // A factor with damping in it would hide the weakest directions for good.
  stale_ |= damped_ && !damped;
  if (worth_building()) {
    build_factors(l2);
    damped_ = damped;
  }
  if (!factored()) build_diagonal(l2, variances, curvature);
}

bool Preconditioner::should_abandon(Index passes) const {
  const bool improvable = !factored() || drift_ > 0 || (coupled_ && !exact());
  return can_factor_ && improvable && volume(passes - 3) * costs_.pass > 2 * build_cost();
}

void Preconditioner::record_solve(Index passes, double digits_left) {
  const double spent = volume(passes - 1) * costs_.pass;
  longest_solve_ = std::max(longest_solve_, passes);
  wasted_ += spent;
  hopeful_ &= passes <= 4;
  // Newton steps gain about two digits each, and a factor does not save them their first passes.
  future_waste_ = std::max(1.0, digits_left / 2) * (spent - costs_.pass);
  if (drift_ > 0 || !factored() || spent <= 2 * build_cost()) return;
  // A fresh factor did poorly: take more rows the next time, or more digits if it had them all.
  if (fidelity_.rows < kInfinity) {
    fidelity_.sample(2 * fidelity_.rows, objective_.rows);
    stale_ = true;
  } else if (fidelity_.float32 && coupled_) {
    fidelity_.float32 = false;
    stale_ = true;
  }
}

void Preconditioner::record_approach(Index steps, double steps_left) {
  longest_solve_ = std::max(longest_solve_, steps / 3);
  hopeful_ &= volume(steps) + steps_left <= 16;
  wasted_ += costs_.pass;
  future_waste_ = (steps_left - 8) * costs_.pass;  // Newton steps take about that many.
}

void Preconditioner::build_factors(const Array& l2) {
  std::vector<Matrix> hessians;
  if (coupled_) {
    Indices all(size_ * outputs_);
    std::iota(all.begin(), all.end(), 0);
    hessians.push_back(objective_.hessian(all, fidelity_));
  } else {
    hessians = objective_.hessians_by_output(fidelity_);
  }
  factors_.assign(hessians.size(), {});
  rounding_.resize(size_, outputs_);
  // Classes that share an outlier can still move together, which its rounding must not prevent.
  const double most = costs_.outliers ? 1e6 * objective_.total_curvature().sum() : kInfinity;
  const Index block = block_size(), repeat = block / size_;
  for_ranges(Partition(length(hessians), cholesky_cost(block)), [&](Range some) {
    for (Index k = some.begin; k < some.end; ++k) {
      Matrix h = std::move(hessians[k]);
      for (Index c = 0; c < block; ++c) {
        const double share = product_rounding(l2[c / repeat] > 0 && !costs_.remote);
        rounding_(c / repeat, k + c % repeat) = share * std::min(h(c, c), most);
        h(c, c) += l2[c / repeat];
      }
      // Moving all classes together has no curvature, and no part in any step. Giving it some
      // leaves small pivots only where columns cancel.
      for (Index c = 0; repeat > 1 && c < block; c += repeat) {
        auto classes = h.block(c, c, repeat, repeat);
        classes.array() += classes.diagonal().minCoeff() / volume(repeat);
      }
      factors_[k] = Cholesky(h, fidelity_.rounding());
    }
  });
  wasted_ = drift_ = 0;
  stale_ = false;
  const auto weak = [&](const Cholesky& f) { return fidelity_.hides(f.least_pivot()); };
  if (std::any_of(factors_.begin(), factors_.end(), weak)) {
    fidelity_.float32 = false;
    build_factors(l2);
  }
}

// Frequent words both dominate a sparse table's curvature and share it, so dividing by all of it
// does harm, and most of all where squared loss can fit every row. A share of it still evens out
// columns in very different units. The rows' mean curvature stands in for each column's own, until
// solves are long enough to repay half a pass for that.
void Preconditioner::build_diagonal(const Array& l2, const Array& variances,
                                    const Vector& curvature) {
  const bool logistic = objective_.family == Family::kLogistic;
  const bool measured = costs_.sparse && logistic && longest_solve_ > 3;
  const bool interpolates = !logistic && size_ > objective_.rows;
  const double share = !costs_.sparse ? 1 : measured ? 0.5 : interpolates ? 0.03 : 0.2;
  const Array by_output = curvature.array().max(1e-12 * curvature.maxCoeff());
  if (measured) inverse_diagonal_ = objective_.hessian_diagonal(variances);
  if (inverse_diagonal_.size() == 0) {
    inverse_diagonal_ = allocate(size_, outputs_, "a preconditioner");
  }
  Array ratios(size_);
  for_ranges(size_, 2 * volume(outputs_), [&](Range r) {
    for (Index j = r.begin; j < r.end; ++j) {
      const bool intercept = j + 1 == size_;
      double most = 0;
      for (Index k = 0; k < outputs_; ++k) {
        double& entry = inverse_diagonal_(j, k);
        const double mean = variances[j] * by_output[k];
        // Squares can overflow or vanish, and an unpenalised column must keep some diagonal.
        const double own = measured && std::isfinite(entry) ? entry + 1e-6 * mean : mean;
        const double diagonal = l2[j] + (intercept ? mean : share * own);
        most = std::max(most, diagonal);
        entry = diagonal > 0 ? 1 / diagonal : 0;
      }
      const bool counts = variances[j] > 0 && !intercept && most > 0;
      ratios[j] = !counts ? 1 : l2[j] > 0 ? l2[j] / most : 1e-12;
    }
  });
  least_eigenvalue_ = std::max(1e-20, ratios.minCoeff() / 2);
}

double Preconditioner::apply(const Matrix& residual, Matrix& out) const {
  if (coupled_ && factored()) {
    flat(out) = factors_[0].solve(Vector(flat(residual)));
  } else {
    for_ranges(Partition(length(factors_), 0.4 * volume(size_, size_)), [&](Range some) {
      for (Index k = some.begin; k < some.end; ++k) {
        out.col(k) = factors_[k].solve(Vector(residual.col(k)));
      }
    });
  }
  return sum_ranges(Partition(size_, volume(outputs_), 0, 8), [&](Range r) {
    auto block = rows_of(out, r);
    const auto given = flat(rows_of(residual, r));
    if (!factored()) flat(block) = given * flat(rows_of(inverse_diagonal_, r));
    // Adding one vector to every class changes no probability, and the optimum has none of it.
    simd::with_width(outputs_, [&](auto classes) {
      for (Index j = 0; classes > 1 && j < r.size(); ++j) {
        auto row = simd::short_row(&block(j, 0), classes);
        row -= row.mean();
      }
    });
    return (flat(block) * given).sum();
  });
}

}  // namespace pyprep
