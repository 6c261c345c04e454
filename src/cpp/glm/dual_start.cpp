// After Shalev-Shwartz and Zhang (2013). Each row remembers a residual r, and the weights are kept
// at -sum(weight * x r') / l2. At the optimum every r is the residual that those weights give.
#include "glm/dual_start.h"

#include <numeric>

#include "base/host.h"
#include "base/parallel.h"
#include "base/random.h"
#include "base/sparse.h"
#include "base/sparse_copy.h"

namespace pyprep {
namespace {

constexpr Index kMostEpochs = 60;

class DualAscent {
 public:
  DualAscent(const Table& x, const Loss& loss, const Vector& intercepts, double l2,
             double intercept_square)
      : rows_(x.compressed),
        loss_(loss),
        l2_(l2),
        intercept_square_(intercept_square),
        weights_(allocate_zeros(x.cols + 1, loss.outputs, "the solver's vectors")),
        remembered_(allocate_zeros(x.rows, loss.outputs, "the residuals of each row and class")),
        squares_(squared_line_norms(rows_) + intercept_square),
        order_(x.rows),
        anchor_(intercepts.transpose()),
        fresh_(loss.outputs),
        step_(loss.outputs) {
    weights_.bottomRows(1) = anchor_;
    std::iota(order_.begin(), order_.end(), 0);
  }

  // Visits every row, and returns about how far the objective was from its optimum, relatively.
  double epoch() {
    shuffle(order_, draws_);
    gap_ = size_ = 0;
    for (Index at = 0; at < length(order_); ++at) {
      if (at % 1024 == 0) check_interrupt();
      prefetch_line(rows_, order_[std::min(at + 1, length(order_) - 1)]);
      if (loss_.weight(order_[at]) > 0) visit(order_[at]);
    }
    return gap_ / size_;
  }

  // An intercept is penalised about its anchor. Moving that along frees it in the limit.
  void move_anchor() {
    const Eigen::RowVectorXd reached = weights_.bottomRows(1);
    weights_.bottomRows(1) += reached - anchor_;
    anchor_ = reached;
  }

  Matrix& weights() { return weights_; }

 private:
  void visit(Index i) {
    const Index outputs = loss_.outputs;
    double* intercepts = &weights_(weights_.rows() - 1, 0);
    gather_product(rows_, {i, i + 1}, view(weights_), MatrixMap(fresh_.data(), 1, outputs));
    fresh_ += Eigen::Map<Array>(intercepts, outputs);
    fresh_ = (fresh_ - fresh_.maxCoeff()).max(-100.0).exp();
    fresh_ /= fresh_.sum();
    fresh_[loss_.labels[i]] -= 1;
    const double weight = loss_.weight(i), leverage = weight / l2_ * squares_[i];
    double* remembered = &remembered_(i, 0);
    double gap = 0, size = 0;
    for (Index k = 0; k < outputs; ++k) {
      // The largest curvature between the two residuals keeps the step from overshooting.
      const double a = std::abs(fresh_[k]), b = std::abs(remembered[k]);
      const double nearest = std::min(std::max(0.5, std::min(a, b)), std::max(a, b));
      const double curvature = nearest * (1 - nearest) + 1e-30;
      const double difference = fresh_[k] - remembered[k];
      const double change = difference / (1 + leverage * curvature);
      remembered[k] += change;
      step_[k] = -weight / l2_ * change;
      intercepts[k] += intercept_square_ * step_[k];
      gap += difference * difference / curvature;
      size += 2 * a;
    }
    gap_ += weight * gap;
    size_ += weight * size;
    scatter_product(rows_, {i, i + 1}, view(step_).transposed(), weights_.data());
  }

  const Compressed& rows_;
  const Loss& loss_;
  const double l2_, intercept_square_;  // The intercept acts as a column of this squared value.
  Matrix weights_, remembered_;
  Array squares_;  // Of each row's length.
  Indices order_;
  Eigen::RowVectorXd anchor_;
  Array fresh_, step_;
  double gap_ = 0, size_ = 0;
  std::uint64_t draws_ = 0;
};

}  // namespace

Matrix dual_start(const Table& x, const Moments& moments, const Loss& loss,
                  const Vector& null_intercepts, const FitOptions& options) {
  const Strength strength = options.path[0];
  const bool plain = x.sparse() && strength.l1 == 0 && strength.l2 > 0 && !options.positive &&
                     options.factors.size() == 0 && options.newton.max_iter > 0;
  // Other methods spend most of their time on the weights, once those have outgrown the cache.
  if (!plain || loss.outputs == 1 || x.cols < x.rows || volume(x.cols, loss.outputs) < 250e3) {
    return {};
  }
  const double mean_square = column_spread(moments, false).square().sum();
  // How far a typical row, alone, could move its own margins.
  const double leverage = moments[0].weight / volume(x.rows) * mean_square / strength.l2;
  if (!(leverage > 0.3 && leverage < 300)) return {};

  const Table by_rows = x.storage == Storage::kCsr ? x : in_other_format(x);
  const double intercept_square =
      options.centers() ? 0.1 * mean_square
                        : options.fit_intercept * std::pow(options.intercept_scaling, 2);
  DualAscent ascent(by_rows, loss, null_intercepts * options.centers(), strength.l2,
                    intercept_square);
  double last = kInfinity;
  for (Index epoch = 0; epoch < kMostEpochs; ++epoch) {
    if (options.centers()) ascent.move_anchor();
    const double gap = ascent.epoch();
    if (!std::isfinite(gap)) return {};
    if (gap < 25 * options.newton.tol * options.newton.tol || gap > 0.9 * last) break;
    last = gap;
  }
  return std::move(ascent.weights());
}

}  // namespace pyprep
