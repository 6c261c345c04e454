#include "base/product.h"
#include "reference.h"
#include "stats/lattice.h"
#include "stats/moments.h"
#include "stats/scatter.h"
#include "stats/summary.h"

namespace pyprep::test {
namespace {

using Stats = Threaded;

void expect_moments(const Moments& moments, const Matrix& x, const Array& w) {
  ASSERT_EQ(length(moments), x.cols());
  for (Index j = 0; j < x.cols(); ++j) {
    double weight = 0, sum = 0, squares = 0, low = kInfinity, high = -kInfinity, missing = 0;
    for (Index i = 0; i < x.rows(); ++i) {
      if (std::isnan(x(i, j))) {
        ++missing;
        continue;
      }
      weight += w[i];
      sum += w[i] * x(i, j);
      squares += w[i] * x(i, j) * x(i, j);
      low = std::min(low, x(i, j));
      high = std::max(high, x(i, j));
    }
    const double mean = sum / weight;
    EXPECT_NEAR(moments[j].weight, weight, 1e-12 * weight);
    EXPECT_NEAR(moments[j].mean, mean, 1e-13);
    EXPECT_NEAR(moments[j].deviation, std::sqrt(squares / weight - mean * mean), 1e-13);
    EXPECT_EQ(moments[j].min, low);
    EXPECT_EQ(moments[j].max, high);
    EXPECT_EQ(moments[j].missing, missing);
  }
}

TEST_F(Stats, MomentsWithWeightsAndNan) {
  for (const Index cols : {1, 3, 45}) {
    Matrix m = sparse_noise(5003, cols);
    m(0, 0) = m(4000, cols - 1) = kNan;
    const Array w = positive(5003);
    for (const Table& x : every_storage(m)) {
      expect_moments(column_moments(x, nullptr, Missing::kAllow), m, Array::Ones(5003));
      expect_moments(column_moments(x, w.data(), Missing::kAllow), m, w);
      EXPECT_THROW(column_moments(x, nullptr, Missing::kRefuse), std::invalid_argument);
    }
  }
}

// The integers 0 .. n - 1 have variance (n^2 - 1) / 12.
TEST_F(Stats, MergedMomentsSurviveOffsetsAndUnits) {
  constexpr Index kRows = 1000;
  const double offsets[] = {1.7e9, 0, 0}, units[] = {0x1p-20, 1e200, 1e-200};
  const Matrix x = tabulate(kRows, 3, [&](Index i, Index j) { return offsets[j] + units[j] * i; });
  Moments total(3);
  Range{0, kRows}.in_steps(77, [&](Range rows) {
    const Table batch = Table::of(view(x).row_range(rows));
    const Moments part = column_moments(batch, nullptr, Missing::kRefuse);
    for (Index j = 0; j < 3; ++j) total[j].merge(part[j]);
  });
  for (Index j = 0; j < 3; ++j) {
    EXPECT_EQ(total[j].weight, kRows);
    EXPECT_NEAR((total[j].mean - offsets[j] + total[j].mean_low) / units[j], 499.5, 1e-10);
    EXPECT_NEAR(total[j].deviation / units[j], std::sqrt((kRows * kRows - 1) / 12.0), 1e-10);
  }
}

TEST_F(Stats, ConstantColumnHasNoSpread) {
  for (const Table& x : every_storage(Matrix::Constant(999, 2, 0.1))) {
    const ColumnMoments column = column_moments(x, nullptr, Missing::kRefuse)[1];
    EXPECT_EQ(column.mean, 0.1);
    EXPECT_EQ(column.deviation, 0);
  }
}

template <class T>
void expect_scatter(Index count, Index width) {
  const Matrix x = noise(count, width), expected = cross_product(x);
  const RowSource<T> source = [&](Range rows, Strided<T> out) {
    for (Index i = 0; i < rows.size(); ++i) {
      for (Index j = 0; j < width; ++j) out(i, j) = static_cast<T>(x(rows.begin + i, j));
    }
  };
  for (const bool row_major : {false, true}) {
    EXPECT_TRUE(close(scatter_matrix(count, width, row_major, source), expected,
                      20 * count * std::numeric_limits<T>::epsilon()));
  }
}

TEST_F(Stats, ScatterInBothPrecisions) {
  for (const auto& [count, width] :
       {std::pair{1, 5}, {9001, 1}, {9001, 13}, {301, 203}, {67, 611}}) {
    expect_scatter<double>(count, width);
    expect_scatter<float>(count, width);
  }
}

TEST_F(Stats, IntegerScatterIsExactAtItsLargestValues) {
  for (const auto& [count, width] : {std::pair{1, 5}, {2501, 37}, {67, 611}}) {
    Matrix x = (noise(count, width) * kLargestInteger).array().rint();
    x.col(0).setConstant(kLargestInteger);
    x.col(1).setConstant(-kLargestInteger);
    const RowSource<float> source = [&](Range rows, Strided<float> out) {
      out.eigen() = (x.middleRows(rows.begin, rows.size()).array() + 0.01).cast<float>();
    };
    for (const bool row_major : {false, true}) {
      const Scatter sums = integer_scatter(count, width, row_major, source);
      EXPECT_TRUE(close(sums.products, cross_product(x), 0));
      EXPECT_TRUE(close(sums.sums.transpose(), x.colwise().sum(), 0));
    }
  }
}

TEST_F(Stats, LatticeIsFoundOnlyIfEveryValueLiesOnIt) {
  Matrix m = (noise(3000, 70) * 100).array().rint() / 7;
  const auto found = [&] {
    const Table x = Table::of(view(m));
    return lattice_products(x, column_moments(x, nullptr, Missing::kRefuse), false).has_value();
  };
  EXPECT_TRUE(found());
  m(2990, 69) += 1e-9;
  EXPECT_FALSE(found());
}

TEST_F(Stats, NarrowTableIsSummarizedInOnePass) {
  const Matrix m = noise(5000, 13).array() + 1e6;
  const Table x = Table::of(view(m));
  const Summary summary = summarize(x, nullptr, 1, false);
  const Moments expected = column_moments(x, nullptr, Missing::kRefuse);
  ASSERT_EQ(summary.known.products.rows(), 13);
  for (Index j = 0; j < 13; ++j) {
    EXPECT_DOUBLE_EQ(summary.moments[j].mean, expected[j].mean);
    EXPECT_NEAR(summary.moments[j].deviation, expected[j].deviation, 1e-14);
  }
}

}  // namespace
}  // namespace pyprep::test
