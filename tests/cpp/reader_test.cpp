#include "base/reader.h"

#include <cstring>

#include "base/take.h"
#include "reference.h"

namespace pyprep::test {
namespace {

using Reader = Threaded;

// Stores small whole numbers as T, one byte off alignment, and reads them back.
template <class T>
void expect_reads(DType dtype, double lowest, double highest) {
  constexpr Index kRows = 37, kCols = 11, kSize = sizeof(T), kMiddle = 4 * kRows * kCols * kSize;
  const Matrix u = noise(kRows, kCols);
  const Matrix values = tabulate(kRows, kCols, [&](Index i, Index j) {
    return std::round(lowest + (highest - lowest) * (u(i, j) + 1) / 2);
  });
  const std::pair<Index, Index> strides[] = {
      {kCols, 1}, {1, kRows}, {2 * kCols, 2}, {-kCols, -1}, {-3, 3 * kRows}};
  for (const auto& [down, across] : strides) {
    std::vector<char> bytes(2 * kMiddle);
    char* origin = bytes.data() + kMiddle + 1;
    for (Index i = 0; i < kRows; ++i) {
      for (Index j = 0; j < kCols; ++j) {
        const T value = static_cast<T>(values(i, j));
        std::memcpy(origin + (i * down + j * across) * kSize, &value, kSize);
      }
    }
    Table x = Table::of(view(values));
    x.groups = {{origin, dtype, {0, kCols}, down * kSize, across * kSize}};
    for (const Layout layout : {Layout::kAny, Layout::kRowMajor, Layout::kColMajor}) {
      BlockReader<double> reader(x, nullptr, layout);
      EXPECT_TRUE(close(copy_of(reader.read({2, 35}, {1, 10})),
                        copy_of(view(values).block({2, 35}, {1, 10})), 0))
          << "dtype " << static_cast<int>(dtype) << ", strides " << down << " and " << across;
    }
  }
}

TEST_F(Reader, ReadsEveryDtypeAtAnyStride) {
  expect_reads<bool>(DType::kBool, 0, 1);
  expect_reads<std::int8_t>(DType::kInt8, -128, 127);
  expect_reads<std::int16_t>(DType::kInt16, -3e4, 3e4);
  expect_reads<std::int32_t>(DType::kInt32, -2e9, 2e9);
  expect_reads<std::int64_t>(DType::kInt64, -9e18, 9e18);
  expect_reads<std::uint8_t>(DType::kUInt8, 0, 255);
  expect_reads<std::uint16_t>(DType::kUInt16, 0, 6e4);
  expect_reads<std::uint32_t>(DType::kUInt32, 0, 4e9);
  expect_reads<std::uint64_t>(DType::kUInt64, 0, 1.8e19);
  expect_reads<float>(DType::kFloat32, -1e6, 1e6);
  expect_reads<double>(DType::kFloat64, -1e300, 1e300);
}

TEST_F(Reader, JoinsHalfFloatsAndABroadcastColumn) {
  const std::uint16_t halves[] = {0x3c00, 0xc000, 0x7bff, 0x0001};
  const double expected[] = {1, -2, 65504, 0x1p-24};
  const std::int32_t seven = 7;
  Table x;
  x.rows = 4;
  x.cols = 2;
  x.groups = {{reinterpret_cast<const char*>(halves), DType::kFloat16, {0, 1}, 2, 2},
              {reinterpret_cast<const char*>(&seven), DType::kInt32, {1, 2}, 0, 0}};
  BlockReader<float> reader(x);
  EXPECT_TRUE(close(copy_of(reader.read({0, 4}, {0, 2})),
                    tabulate(4, 2, [&](Index i, Index j) { return j ? 7 : expected[i]; }), 0));
}

TEST_F(Reader, SubtractsInFloat64BeforeNarrowing) {
  const Matrix x = tabulate(20, 3, [](Index i, Index j) { return 1.7e9 + i + j; });
  const ColumnMap map{Array::Constant(3, 1.7e9), Array::Constant(3, 0.5), Array::Constant(3, 1)};
  MatrixOf<float> out(20, 3);
  copy_block(Table::of(view(x)), map, {0, 20}, {0, 3}, target(out));
  EXPECT_TRUE(close(copy_of(view(out)),
                    tabulate(20, 3, [](Index i, Index j) { return 0.5 * (i + j) + 1; }), 0));
}

TEST_F(Reader, GathersListedRows) {
  const Matrix m = sparse_noise(30, 9);
  const std::int64_t listed[] = {29, 0, 7, 7};
  const Indices rows(listed, listed + 4);
  const Matrix expected = tabulate(4, 9, [&](Index i, Index j) { return m(rows[i], j); });
  for (const Table& x : every_storage(m)) {
    if (x.storage == Storage::kCsc) continue;
    Matrix out = noise(4, 9);
    gather_rows(x, {}, rows.data(), target(out));
    EXPECT_TRUE(close(out, expected, 0));
  }
  Matrix out(4, 9);
  char* bytes = reinterpret_cast<char*>(out.data());
  RawArray raw{reinterpret_cast<const char*>(m.data()), 30, 9, 72, 8, 8};
  take_rows(raw, listed, 4, bytes);
  EXPECT_TRUE(close(out, expected, 0));
  raw.rows = 29;
  EXPECT_THROW(take_rows(raw, listed, 4, bytes), std::out_of_range);
}

TEST_F(Reader, FindsTheLastEntryNotFinite) {
  Matrix m = noise(1001, 37);
  m(1000, 36) = kNan;
  for (const Table& x : every_storage(m)) {
    EXPECT_NO_THROW(check_finite(x, Missing::kAllow));
    EXPECT_THROW(check_finite(x, Missing::kRefuse), std::invalid_argument);
  }
  m(1000, 36) = -kInfinity;
  for (const Table& x : every_storage(m)) {
    EXPECT_THROW(check_finite(x, Missing::kAllow), std::invalid_argument);
  }
}

}  // namespace
}  // namespace pyprep::test
