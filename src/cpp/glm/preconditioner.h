// The preconditioner of the Newton system, and the policy of when to rebuild it.
//
// It starts as a diagonal. It becomes the Cholesky factor of a sampled Hessian, or one for each
// class, once the passes that this would save outweigh the cost of building it.
#pragma once

#include "glm/objective.h"
#include "linalg/cholesky.h"

namespace pyprep {

class Preconditioner {
 public:
  explicit Preconditioner(Objective& objective);

  // Readies it for the Hessian at the current point plus `l2`, which includes damping if `damped`.
  void update(const Array& l2, const Array& variances, const Vector& curvature, bool damped);

  // Makes it the factor of the exact and current Hessian from now on, if that is affordable.
  bool become_exact();

  // out = inverse(M) residual. Returns residual' out.
  double apply(const Matrix& residual, Matrix& out) const;

  bool factored() const { return !factors_.empty(); }
  bool coupled() const { return coupled_; }

  // Whether some columns cancel so nearly that the factor hides their direction.
  bool blurs() const;

  // Whether it has factors, or the next update will build them.
  bool wants_factors() const { return factored() || worth_building(); }

  // For a diagonal: a lower bound on the eigenvalues of the preconditioned Hessian.
  double least_eigenvalue() const { return least_eigenvalue_; }

  // For a factor: the diagonal that was added against rounding. Adding the same to the products
  // keeps the step finite along collinear columns.
  const Matrix& rounding() const { return rounding_; }

  // Whether a solve that has taken this many passes should stop, so that a better one can be built.
  bool should_abandon(Index passes) const;

  // `digits_left` is how far the solve's gain was from a decisive one.
  void record_solve(Index passes, double digits_left);
  // The same for quasi-Newton steps on the diagonal: how many were taken, and are still needed.
  void record_approach(Index steps, double steps_left);
  void record_drift(double drift) { drift_ += drift; }
  void discard() { stale_ |= factored(); }

 private:
  Index block_size() const { return coupled_ ? size_ * outputs_ : size_; }
  double block_count() const { return coupled_ ? 1 : volume(outputs_); }
  bool exact() const { return fidelity_.rows == kInfinity && !fidelity_.float32; }
  double build_cost() const;
  bool worth_building() const;
  void build_factors(const Array& l2);
  void build_diagonal(const Array& l2, const Array& variances, const Vector& curvature);

  Objective& objective_;
  const Costs costs_;
  const Index size_, outputs_;
  bool coupled_;     // Whether one factor spans all outputs, or each has its own.
  bool can_factor_;  // Within bounded memory.
  bool always_current_;
  bool hopeful_;  // The diagonal may yet do as well as cheap factors.
  Fidelity fidelity_;

  std::vector<Cholesky> factors_;
  Matrix rounding_, inverse_diagonal_;
  double least_eigenvalue_ = 0;

  double drift_ = 0;         // Of the Hessian, since the factors were built.
  double wasted_ = 0;        // Nanoseconds of passes that an exact factor would have saved since.
  double future_waste_ = 0;  // The same, forecast for the steps that remain.
  Index longest_solve_ = 0;  // In passes.
  bool stale_ = false;       // The factors must be rebuilt, whatever that costs.
  bool damped_ = false;      // They include damping.
};

}  // namespace pyprep
