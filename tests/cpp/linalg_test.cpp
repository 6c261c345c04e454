#include "linalg/basis.h"
#include "linalg/changing_cholesky.h"
#include "linalg/cholesky.h"
#include "linalg/dense_operator.h"
#include "linalg/pca.h"
#include "linalg/refinement.h"
#include "linalg/rounded_design.h"
#include "reference.h"

namespace pyprep::test {
namespace {

using Linalg = Threaded;

// H diag(values) H for a Householder reflection H, so that its spectrum is known.
Matrix with_spectrum(const Matrix& values) {
  const Index n = values.rows();
  const Matrix v = noise(n, 1);
  const double square = cross_product(v)(0, 0);
  const Matrix h =
      tabulate(n, n, [&](Index i, Index j) { return (i == j) - 2 * v(i, 0) * v(j, 0) / square; });
  return product(h, tabulate(n, n, [&](Index i, Index j) { return values(i, 0) * h(i, j); }));
}

void expect_eigenpairs(const Eigenpairs& pairs, const Matrix& a, const Matrix& values, Index k,
                       double tolerance) {
  ASSERT_TRUE(close(copy_of(view(pairs.values)), copy_of(view(values).row_range({0, k})), 1e-10));
  ASSERT_TRUE(close(cross_product(pairs.vectors), identity(k), 1e-10));
  const auto scaled = [&](Index i, Index j) { return pairs.vectors(i, j) * values(j, 0); };
  EXPECT_TRUE(close(product(a, pairs.vectors), tabulate(a.rows(), k, scaled), tolerance));
}

TEST_F(Linalg, CholeskyFactorsAndSolves) {
  for (const Index n : {1, 6, 65, 203}) {
    const Matrix a = cross_product(noise(2 * n + 5, n)), b = noise(n, 3, 1);
    const Cholesky cholesky(a);
    EXPECT_GT(cholesky.least_pivot(), 0);
    EXPECT_TRUE(close(cross_product(cholesky.factor()), a, 1e-11));
    EXPECT_TRUE(close(product(a, cholesky.solve(b)), b, 1e-11));
    EXPECT_TRUE(
        close(product(cholesky.factor(), cholesky.solve_factor(identity(n))), identity(n), 1e-11));
    const Vector column = b.col(0);
    EXPECT_TRUE(close(product(a, copy_of(view(cholesky.solve(column)))), b.col(0), 1e-11));
  }
}

TEST_F(Linalg, ChangedFactorSolvesLikeAFreshOne) {
  const Matrix a = cross_product(noise(40, 12));
  const Vector b = noise(12, 1, 1).col(0);
  Indices members{0, 1, 2, 3, 4, 5, 6};
  ChangingCholesky factor(a(members, members), a.diagonal()(members), 0, 12);
  for (Index joining = 7; joining < 12; ++joining) {
    ASSERT_TRUE(factor.append(a.row(joining)(members), a(joining, joining)));
    members.push_back(joining);
    Vector half = factor.solve_transposed(b(members));
    const Index leaving = joining * 3 % length(members);
    factor.remove(leaving, half);
    members.erase(members.begin() + leaving);
    const Matrix solution = copy_of(view(factor.solve_factor(half)));
    EXPECT_TRUE(close(product(a(members, members), solution), Matrix(b(members)), 1e-11));
  }
}

TEST_F(Linalg, ComplementCompletesAnOrthonormalBasis) {
  Matrix basis = noise(17, 5), whole(17, 17);
  orthonormalize(basis, View{});
  whole << basis, complement(view(basis));
  EXPECT_TRUE(close(cross_product(whole), identity(17), 1e-13));
}

TEST_F(Linalg, SingularMatrixGetsThePseudoInverse) {
  const Matrix a = Matrix::Ones(4, 4);
  EXPECT_EQ(Cholesky(a).least_pivot(), 0);
  EXPECT_TRUE(close(pseudo_inverse(a), Matrix::Constant(4, 4, 1.0 / 16), 1e-12));
}

TEST_F(Linalg, EighOrdersRepeatedAndNegativeValues) {
  for (const Index n : {1, 2, 13, 70}) {
    const Matrix values = tabulate(n, 1, [](Index i, Index) { return 3 - i / 2; });
    const Matrix a = with_spectrum(values);
    for (const Index k : {Index{1}, n}) expect_eigenpairs(eigh(a, k), a, values, k, 1e-11);
  }
}

TEST_F(Linalg, KrylovFindsLeadingPairsOrGivesUp) {
  const Matrix values = tabulate(200, 1, [](Index i, Index) { return 1 / (1.0 + i / 2); });
  const Matrix a = with_spectrum(values);
  const SymmetricOperator op{{200, [](Index columns) { return 4e4 * columns; }},
                             [&](View v) { return product(a, copy_of(v)); }};
  KrylovOptions options;
  const auto pairs = krylov_eigh(op, 6, options);
  ASSERT_TRUE(pairs.has_value());
  expect_eigenpairs(*pairs, a, values, 6, options.tolerance);
  expect_eigenpairs(DenseOperator(a, 6, false).leading_pairs(1e-13), a, values, 6,
                    options.tolerance);
  options.budget = 1;
  EXPECT_FALSE(krylov_eigh(op, 6, options).has_value());
}

TEST_F(Linalg, RefinementTakesAnotherRoundOrGivesUp) {
  const Matrix a = cross_product(noise(400, 60)), error = cross_product(noise(60, 60, 2));
  const Matrix values = copy_of(view(eigh(a, 3).values));
  for (const auto& [size, rounds] : {std::pair{1e-7, 1}, {1e-4, 2}, {1e-1, 0}}) {
    const Matrix nearby = a + size * error;
    int passes = 0;
    const auto pairs = refine_eigenpairs([&](View v) { return ++passes, product(a, copy_of(v)); },
                                         [&](View v) { return product(nearby, copy_of(v)); },
                                         eigh(nearby, 4).vectors, 3);
    ASSERT_EQ(pairs.has_value(), rounds > 0);
    if (!pairs) continue;
    EXPECT_EQ(passes, rounds);
    expect_eigenpairs(*pairs, a, values, 3, 1e-9 * values(0, 0));
  }
}

TEST_F(Linalg, WeightedCovarianceAndItsFactor) {
  const Matrix m = sparse_noise(2001, 19);
  const Array w = positive(2001);
  const Matrix c = centered(m, w);
  const Matrix expected = cross_product(
      tabulate(2001, 19, [&](Index i, Index j) { return c(i, j) * std::sqrt(w[i]); }));
  for (const Table& x : every_storage(m)) {
    const Sample sample{x, column_moments(x, w.data(), Missing::kRefuse), w.data()};
    EXPECT_TRUE(close(covariance(sample, 2000), expected / 2000, 1e-13));
    EXPECT_TRUE(close(cross_product(scatter_factor(sample)), expected, 1e-10));
  }
}

TEST_F(Linalg, RoundedCopyMultipliesLikeItsDesign) {
  const Matrix m = sparse_noise(3001, 83);
  for (const Table& x : every_storage(m)) {
    if (x.sparse()) continue;
    const Moments moments = column_moments(x, nullptr, Missing::kRefuse);
    const Design a = Design::standardized(x, moments, true, positive(83));
    const RoundedDesign copy(a, moments);
    for (const Index k : {1, 2, 7}) {
      const Matrix v = noise(83, k) / 3001;  // The images are then near 1.
      const Matrix image = copy.round_trip(view(v), 0, [](Range, MatrixMap, Vector&) {}).product;
      EXPECT_TRUE(close(image, copy.design().gram_times(false, view(v)), 1e-5));
      EXPECT_TRUE(close(image, a.gram_times(false, view(v)), 1e-4));
    }
  }
}

TEST_F(Linalg, PrincipalAxesOfTallAndWideTables) {
  constexpr Index kCount = 4;
  for (const auto& [rows, cols] : {std::pair{1500, 30}, {25, 90}}) {
    const Matrix m = sparse_noise(rows, cols);
    const Matrix a = cross_product(centered(m, Array::Ones(rows))) / rows;
    const Matrix values = copy_of(view(eigh(a, kCount).values));
    for (const Table& x : every_storage(m)) {
      PcaOptions options;
      options.n_components = kCount;
      const PcaResult pca =
          principal_axes({x, column_moments(x, nullptr, Missing::kRefuse)}, options);
      const Vector variances = pca.singular_values.array().square() / rows;
      expect_eigenpairs({variances, transpose(pca.components)}, a, values, kCount, 1e-8);
      EXPECT_NEAR(pca.total_norm * pca.total_norm / rows, a.trace(), 1e-11);
      EXPECT_NEAR(pca.rest_norm * pca.rest_norm / rows, a.trace() - values.sum(), 1e-9);
      for (Index i = 0; i < kCount; ++i) {
        EXPECT_GT(pca.components.row(i).maxCoeff(), -pca.components.row(i).minCoeff());
      }
    }
  }
}

}  // namespace
}  // namespace pyprep::test
