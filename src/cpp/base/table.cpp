#include "base/table.h"

#include <stdexcept>

namespace pyprep {

Table Table::of(View m) {
  constexpr Index kSize = sizeof(double);
  Table table;
  table.rows = m.rows;
  table.cols = m.cols;
  table.groups = {{reinterpret_cast<const char*>(m.data), DType::kFloat64, Range{0, m.cols},
                   m.row_stride * kSize, m.col_stride * kSize}};
  return table;
}

Table Table::owning(Matrix m, bool transposed) {
  const auto kept = std::make_shared<Matrix>(std::move(m));
  Table table = of(view(*kept).transposed_if(transposed));
  table.owner = kept;
  return table;
}

bool Table::row_major() const {
  Index by_rows = 0;
  for (const ColumnGroup& group : groups) {
    const bool along_rows = rows == 1 || std::abs(group.col_stride) < std::abs(group.row_stride);
    if (along_rows && group.cols.size() > 1) by_rows += group.cols.size();
  }
  return 2 * by_rows > cols;
}

bool Table::all_float32() const {
  if (sparse()) return compressed.float32;
  return std::all_of(groups.begin(), groups.end(),
                     [](const ColumnGroup& group) { return group.dtype == DType::kFloat32; });
}

std::vector<ColumnGroup>::const_iterator Table::group_of(Index column) const {
  return std::partition_point(groups.begin(), groups.end(),
                              [&](const ColumnGroup& group) { return group.cols.end <= column; });
}

Table Table::select(const Indices& columns) const {
  Table table;
  table.rows = rows;
  table.owner = owner;
  for (const Index column : columns) {
    ColumnGroup group = *group_of(column);
    group.data += (column - group.cols.begin) * group.col_stride;
    group.cols = {table.cols, table.cols + 1};
    table.groups.push_back(group);
    ++table.cols;
  }
  return table;
}

void throw_nan() {
  throw std::invalid_argument(
      "Input X contains NaN. Drop those rows, or fill them in first, for instance with "
      "sklearn.impute.SimpleImputer.");
}

void throw_infinity() {
  throw std::invalid_argument(
      "Input X contains infinity or a value too large for dtype('float64').");
}

}  // namespace pyprep
