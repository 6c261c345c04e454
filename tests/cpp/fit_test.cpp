#include "glm/fit.h"

#include "glm/ridge.h"
#include "reference.h"

namespace pyprep::test {
namespace {

class Fit : public Threaded {
 protected:
  static constexpr Index kRows = 1200, kCols = 17;
  const Matrix m = sparse_noise(kRows, kCols);
  const Matrix targets = product(m, noise(kCols, 1, 4)) + noise(kRows, 1, 5);
  const Array weights = positive(kRows);
  std::vector<std::int32_t> labels;

  // No classes means squared loss.
  Loss loss_for(Index classes) {
    Loss loss;
    loss.weights = weights.data();
    if (classes == 0) {
      loss.family = Family::kSquared;
      loss.targets = targets.data();
      return loss;
    }
    labels.resize(kRows);
    for (Index i = 0; i < kRows; ++i) {
      labels[i] = (targets(i, 0) > 0) + (classes > 2 && targets(i, 0) > 0.7);
    }
    loss.outputs = classes > 2 ? classes : 1;
    loss.labels = labels.data();
    return loss;
  }

  // Of the loss, in the shape of the model.
  Matrix gradient(const Loss& loss, const Matrix& model) const {
    const Matrix x =
        tabulate(kRows, kCols + 1, [&](Index i, Index j) { return j < kCols ? m(i, j) : 1; });
    const Matrix z = product(x, transpose(model));
    const auto residual = [&](Index k, Index i) {
      if (loss.family == Family::kSquared) return z(i, 0) - targets(i, 0);
      if (loss.outputs == 1) return 1 / (1 + std::exp(-z(i, 0))) - labels[i];
      double sum = 0;
      for (Index c = 0; c < loss.outputs; ++c) sum += std::exp(z(i, c));
      return std::exp(z(i, k)) / sum - (labels[i] == k);
    };
    const auto weighted = [&](Index k, Index i) { return weights[i] * residual(k, i); };
    return product(tabulate(loss.outputs, kRows, weighted), x);
  }

  // Zero must be a subgradient of the objective at every model of the path.
  void expect_optimal(Index classes, FitOptions options) {
    const Loss loss = loss_for(classes);
    options.newton.tol = 1e-8;
    options.factors = positive(kCols, 6);
    for (const Table& x : every_storage(m)) {
      const Path path =
          fit_path(x, column_moments(x, loss.weights, Missing::kRefuse), loss, options);
      ASSERT_EQ(path.models.rows(), length(options.path) * loss.outputs);
      for (Index s = 0; s < length(options.path); ++s) {
        EXPECT_EQ(path.summaries[s].stop, Stop::kConverged);
        const Matrix w = path.models.middleRows(s * loss.outputs, loss.outputs);
        const Matrix g = gradient(loss, w);
        const Matrix violations = tabulate(loss.outputs, kCols + 1, [&](Index k, Index j) {
          if (j == kCols) return options.fit_intercept ? g(k, j) : w(k, j);
          if (options.positive && w(k, j) < 0) return kInfinity;
          const double l1 = options.factors[j] * options.path[s].l1;
          const double smooth = g(k, j) + options.factors[j] * options.path[s].l2 * w(k, j);
          if (w(k, j) != 0) return smooth + std::copysign(l1, w(k, j));
          return std::max((options.positive ? -smooth : std::abs(smooth)) - l1, 0.0);
        });
        // The gradient starts in the hundreds.
        EXPECT_TRUE(close(violations, Matrix::Zero(loss.outputs, kCols + 1), 1e-5))
            << classes << " classes, strength " << s << ", storage " << static_cast<int>(x.storage);
      }
    }
  }

  static FitOptions along(std::vector<Strength> path) {
    FitOptions options;
    options.path = std::move(path);
    return options;
  }
};

TEST_F(Fit, L2PathIsOptimal) {
  for (const Index classes : {0, 2, 3}) expect_optimal(classes, along({{0, 50}, {0, 1}, {0, 0}}));
}

TEST_F(Fit, L1PathIsOptimal) {
  for (const Index classes : {0, 2, 3}) expect_optimal(classes, along({{1e4, 0}, {15, 0}, {1, 0}}));
}

TEST_F(Fit, ElasticNetWithoutInterceptIsOptimal) {
  FitOptions options = along({{8, 3}});
  options.fit_intercept = false;
  for (const Index classes : {0, 2, 3}) expect_optimal(classes, options);
}

TEST_F(Fit, CoordinateDescentSolvesL2) {
  FitOptions options = along({{0, 2}});
  options.coordinate_descent = true;
  for (const Index classes : {2, 3}) expect_optimal(classes, options);
}

TEST_F(Fit, PositiveWeightsAreOptimal) {
  FitOptions options = along({{5, 1}});
  options.positive = true;
  expect_optimal(0, options);
}

TEST_F(Fit, RidgeSolvesTheNormalEquations) {
  for (const Table& x : every_storage(m)) {
    const Sample sample{x, column_moments(x, nullptr, Missing::kRefuse), nullptr, false};
    const Matrix w = ridge_weights(sample, targets, Array::Constant(1, 3));
    EXPECT_TRUE(close(product(transpose(m), targets - product(m, w)), 3 * w, 1e-9));
  }
}

}  // namespace
}  // namespace pyprep::test
