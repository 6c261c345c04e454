// Checking, summarising and copying tables.
#include "base/host.h"
#include "base/reader.h"
#include "base/sparse.h"
#include "base/take.h"
#include "bindings/arrays.h"
#include "bindings/gil.h"

namespace pyprep::bindings {
namespace {

using namespace py::literals;

Missing missing_rule(bool allow_nan) { return allow_nan ? Missing::kAllow : Missing::kRefuse; }

bool check_sparse(py::handle x) {
  const Compressed m = Arguments().table(x).compressed;
  bool duplicates = false;
  without_gil(volume(m.stored), [&] { duplicates = check_structure(m, m.stored); });
  return duplicates;
}

void check(py::handle x, bool allow_nan) {
  const Table table = Arguments().table(x);
  without_gil(table.entries(), [&] { check_finite(table, missing_rule(allow_nan)); });
}

py::array moments(py::handle x, py::handle weights, bool allow_nan) {
  Arguments in;
  const Table table = in.table(x);
  const double* w = in.vector(weights, table.rows, "sample_weight");
  require_memory(table.cols, 7, 5, "column statistics");
  Moments result;
  without_gil(table.entries(), [&] { result = column_moments(table, w, missing_rule(allow_nan)); });
  return to_numpy(result);
}

// The moments, or a tuple of them, the products and whether those are float32.
py::object summarize_table(py::handle x, py::handle weights, Index axes, bool float32) {
  Arguments in;
  const Table table = in.table(x);
  const double* w = in.vector(weights, table.rows, "sample_weight");
  require_memory(table.cols, 7, 5, "column statistics");
  Summary summary;
  without_gil(table.entries(), [&] { summary = summarize(table, w, axes, float32); });
  if (summary.known.products.size() == 0) return to_numpy(summary.moments);
  return py::make_tuple(to_numpy(summary.moments), to_numpy(std::move(summary.known.products)),
                        summary.known.float32);
}

py::array merge_moments(py::handle first, py::handle second) {
  Arguments in;
  Moments total = in.moments(first);
  const Moments other = in.moments(second, length(total));
  for (Index j = 0; j < length(total); ++j) total[j].merge(other[j]);
  return to_numpy(total);
}

py::array take(const py::array& from, const py::array& rows) {
  constexpr int kHoldsObjects = 0x01;  // NPY_ITEM_REFCOUNT
  if (from.ndim() < 1 || from.ndim() > 2 || from.dtype().flags() & kHoldsObjects) {
    throw py::type_error("Expected an array of plain values with one or two dimensions.");
  }
  Arguments in;
  const Index count = rows.size(), size = from.itemsize();
  const auto* listed = in.vector<std::int64_t>(rows, count, "rows");
  const bool flat = from.ndim() == 1;
  const RawArray raw{static_cast<const char*>(from.data()),
                     from.shape(0),
                     flat ? 1 : from.shape(1),
                     from.strides(0),
                     flat ? size : from.strides(1),
                     size};
  std::vector<Index> shape{count, raw.cols}, strides{size * raw.cols, size};
  if (!raw.row_major()) strides = {size, size * count};
  shape.resize(from.ndim());
  strides.resize(from.ndim());
  require_memory(count, raw.cols, volume(size) / sizeof(double), "the chosen rows");
  py::array out(from.dtype(), shape, strides);
  char* const data = static_cast<char*>(out.mutable_data());
  without_gil(volume(count, raw.cols), [&] { take_rows(raw, listed, count, data); });
  return out;
}

}  // namespace

void bind_data(py::module_& m) {
  m.def("check_sparse", &check_sparse, "x"_a);
  m.def("check_finite", &check, "x"_a, "allow_nan"_a);
  m.def("moments", &moments, "x"_a, "weights"_a, "allow_nan"_a);
  m.def("summarize", &summarize_table, "x"_a, "weights"_a, "axes"_a, "float32"_a);
  m.def("merge_moments", &merge_moments, "first"_a, "second"_a);
  m.def("take_rows", &take, "array"_a, "rows"_a);
}

}  // namespace pyprep::bindings
