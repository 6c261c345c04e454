#include "linalg/rescale.h"
#include "reference.h"

namespace pyprep::test {
namespace {

class Affine : public Threaded {
 protected:
  static constexpr Index kRows = 3001, kCols = 23;
  const Matrix m = sparse_noise(kRows, kCols);
  const Array center = positive(kCols, 4), divisor = positive(kCols, 5);
  const AffineMap scaler{kCols, kCols, center.data(), {}, divisor.data()};
  const Matrix scaled =
      tabulate(kRows, kCols, [&](Index i, Index j) { return (m(i, j) - center[j]) / divisor[j]; });
};

TEST_F(Affine, ChainsAScalerAndAProjection) {
  const Matrix axes = noise(5, kCols);
  const AffineMap projection{kCols, 5, nullptr, view(axes)};
  Matrix out(kRows, 5);
  apply_maps(Table::of(view(m)), {scaler, projection}, Response::kScores, out.data());
  EXPECT_TRUE(close(out, product(scaled, transpose(axes)), 1e-13));
}

TEST_F(Affine, GivesProbabilitiesAndClasses) {
  for (const Index outputs : {1, 5}) {
    const Matrix coef = noise(outputs, kCols), margins = product(m, transpose(coef));
    const Array intercept = positive(outputs);
    const Index classes = std::max<Index>(outputs, 2), first = classes - outputs;
    const Matrix odds = tabulate(kRows, classes, [&](Index i, Index j) {
      return j < first ? 1 : std::exp(margins(i, j - first) + intercept[j - first]);
    });
    const Matrix expected =
        tabulate(kRows, classes, [&](Index i, Index j) { return odds(i, j) / odds.row(i).sum(); });
    AffineMap model{kCols, outputs, nullptr, view(coef)};
    model.offset = intercept.data();
    for (const Table& x : every_storage(m)) {
      Matrix out(kRows, classes);
      apply_maps(x, {model}, Response::kProbabilities, out.data());
      EXPECT_TRUE(close(out, expected, 1e-14));
      apply_maps(x, {model}, Response::kLogProbabilities, out.data());
      const auto logarithm = [&](Index i, Index j) { return std::log(expected(i, j)); };
      EXPECT_TRUE(close(out, tabulate(kRows, classes, logarithm), 1e-13));
      std::vector<std::int64_t> labels(kRows);
      apply_maps(x, {model}, Response::kClassIndex, labels.data());
      for (Index i = 0; i < kRows; ++i) ASSERT_EQ(odds(i, labels[i]), odds.row(i).maxCoeff());
    }
  }
}

TEST_F(Affine, RescalesAndClipsInPlace) {
  Matrix x = m;
  rescale_columns(Table::of(view(x)), scaler, {-2, 0}, target(x));
  const auto clipped = [&](Index i, Index j) { return std::clamp(scaled(i, j), -2.0, 0.0); };
  EXPECT_TRUE(close(x, tabulate(kRows, kCols, clipped), 1e-15));
}

TEST_F(Affine, ErrorLeavesTheInputUntouched) {
  Matrix x = m;
  x(kRows - 1, 0) = kInfinity;
  EXPECT_THROW(rescale_columns(Table::of(view(x)), scaler, {}, target(x)), std::invalid_argument);
  x(kRows - 1, 0) = m(kRows - 1, 0);
  EXPECT_TRUE(close(x, m, 0));
}

TEST_F(Affine, NormalizesRows) {
  for (const Norm norm : {Norm::kL1, Norm::kL2, Norm::kMax}) {
    const Matrix norms = tabulate(kRows, 1, [&](Index i, Index) {
      const Array row = m.row(i).transpose().array().abs();
      if (row.sum() == 0) return 1.0;
      if (norm == Norm::kL2) return std::sqrt(row.square().sum());
      return norm == Norm::kL1 ? row.sum() : row.maxCoeff();
    });
    Matrix out(kRows, kCols);
    EXPECT_TRUE(close(normalize_rows(Table::of(view(m)), norm, target(out)), norms, 1e-14));
    const auto unit = [&](Index i, Index j) { return m(i, j) / norms(i, 0); };
    EXPECT_TRUE(close(out, tabulate(kRows, kCols, unit), 1e-15));
  }
}

}  // namespace
}  // namespace pyprep::test
