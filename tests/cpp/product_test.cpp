#include "base/product.h"

#include "base/sparse.h"
#include "base/sparse_copy.h"
#include "base/symmetric_product.h"
#include "reference.h"

namespace pyprep::test {
namespace {

using Product = Threaded;

template <class T>
void expect_product(Index m, Index k, Index n) {
  const Matrix a = noise(m, k, 1), b = noise(k, n, 2), start = noise(m, n, 3);
  const Matrix expected = product(a, b) + start;
  for (const bool flip_a : {false, true}) {
    for (const bool flip_b : {false, true}) {
      const MatrixOf<T> left = (flip_a ? transpose(a) : a).cast<T>();
      const MatrixOf<T> right = (flip_b ? transpose(b) : b).cast<T>();
      Matrix c = start;
      multiply_add<T>(target(c), view(left).transposed_if(flip_a),
                      view(right).transposed_if(flip_b));
      const double tolerance = 2 * (k + 1) * std::numeric_limits<T>::epsilon();
      SCOPED_TRACE(testing::Message() << "depth " << k << ", transposed " << flip_a << flip_b);
      EXPECT_TRUE(close(c, expected, tolerance));
      if (n > 8) continue;
      Matrix columns = transpose(start);
      multiply_add<T>(target(columns).transposed(), view(left).transposed_if(flip_a),
                      view(right).transposed_if(flip_b));
      EXPECT_TRUE(close(transpose(columns), expected, tolerance));
    }
  }
}

template <class T>
void expect_products() {
  for (const Index m : {1, 2, 5, 13, 50}) {
    for (const Index k : {1, 3, 17, 601}) {
      for (const Index n : {1, 2, 3, 4, 7, 8, 9, 17, 49}) expect_product<T>(m, k, n);
    }
  }
  for (const Index n : {2, 3, 4, 5, 8}) expect_product<T>(301, 203, n);
  expect_product<T>(9, 9001, 3);
  expect_product<T>(3001, 40, 5);
  expect_product<T>(7, 40, 3001);
  expect_product<T>(131, 300, 127);
}

TEST_F(Product, AwkwardShapesInFloat64) { expect_products<double>(); }
TEST_F(Product, AwkwardShapesInFloat32) { expect_products<float>(); }

TEST_F(Product, PreparedOperandGivesTheSameResult) {
  for (const Index k : {3, 5}) {
    const Matrix a = noise(21, 130, 1), b = noise(130, k, 2);
    for (const Index line : {0, 130}) {
      Matrix c = Matrix::Zero(21, k);
      multiply_add(target(c), view(a), RightOperand<double>(view(b), line).view());
      EXPECT_TRUE(close(c, product(a, b), 1e-13));
    }
  }
}

TEST_F(Product, PackedSymmetricReadsOnlyTheUpperTriangle) {
  for (const Index size : {1, 5, 33, 257, 1100}) {
    const Matrix upper = noise(size, size), a = upper.selfadjointView<Eigen::Upper>();
    for (const Index k : {1, 4, 7}) {
      const Matrix v = noise(size, k, 2), expected = product(a, v);
      EXPECT_TRUE(close(PackedSymmetric<double>(view(upper)).times(view(v)), expected, 1e-12));
      EXPECT_TRUE(close(PackedSymmetric<float>(view(upper)).times(view(v)), expected, 1e-4));
    }
  }
}

TEST_F(Product, TransposesWithAScale) {
  const Matrix m = noise(75, 19);
  const Array scale = positive(19);
  EXPECT_TRUE(close(transposed(m), transpose(m), 0));
  EXPECT_TRUE(close(transposed(m, scale), transpose(m * scale.matrix().asDiagonal()), 0));
}

TEST_F(Product, GramIsExactlySymmetric) {
  for (const Index cols : {1, 7, 101}) {
    const Matrix a = noise(333, cols), g = gram(view(a));
    EXPECT_TRUE(close(g, cross_product(a), 1e-11));
    EXPECT_TRUE(close(g, transpose(g), 0));
  }
}

TEST_F(Product, SparseInEveryFormat) {
  const Matrix m = sparse_noise(2003, 61).cast<float>().cast<double>();
  for (const Storage storage : {Storage::kCsr, Storage::kCsc}) {
    for (const Table& x : {compress(m, storage), compress<float, std::int64_t>(m, storage)}) {
      for (const Index k : {1, 3, 20}) {
        const Matrix v = noise(61, k), u = noise(2003, k);
        EXPECT_TRUE(close(sparse_product(x, false, view(v)), product(m, v), 1e-13));
        EXPECT_TRUE(close(sparse_product(x, true, view(u)), product(transpose(m), u), 1e-12));
      }
    }
  }
}

TEST_F(Product, SparseRearrangements) {
  const Matrix m = sparse_noise(203, 11);
  const auto expand = [](const Table& x) {
    return sparse_product(x, false, view(identity(x.cols)));
  };
  EXPECT_TRUE(close(expand(in_other_format(compress(m, Storage::kCsc))), m, 0));
  EXPECT_TRUE(close(expand(in_other_format(compress(m, Storage::kCsr))), m, 0));
  EXPECT_TRUE(
      close(sparse_gram(compress(m, Storage::kCsr).compressed, {}), cross_product(m), 1e-10));
  const Indices columns{0, 4, 10};
  for (const Storage storage : {Storage::kCsr, Storage::kCsc}) {
    EXPECT_TRUE(close(expand(sparse_columns(compress(m, storage), columns)),
                      tabulate(203, 3, [&](Index i, Index j) { return m(i, columns[j]); }), 0));
  }
}

TEST_F(Product, SparseStructureIsChecked) {
  const auto check = [](std::vector<std::int32_t> indices, std::vector<std::int32_t> starts) {
    const double values[] = {1, 2, 3};
    return check_structure({2, 4, 3, values, indices.data(), starts.data()}, 3);
  };
  EXPECT_FALSE(check({3, 0, 0}, {0, 2, 3}));
  EXPECT_TRUE(check({1, 1, 0}, {0, 2, 3}));
  EXPECT_THROW(check({0, 4, 0}, {0, 2, 3}), std::invalid_argument);
  EXPECT_THROW(check({0, -1, 0}, {0, 2, 3}), std::invalid_argument);
  EXPECT_THROW(check({0, 1, 2}, {0, 9, 3}), std::invalid_argument);
}

}  // namespace
}  // namespace pyprep::test
