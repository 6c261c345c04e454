// Checking, summarising and copying tables.
#include "base/host.h"
#include "base/reader.h"
#include "base/sparse.h"
#include "base/sparse_copy.h"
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

RawArray raw_array(const py::array& a) {
  constexpr int kHoldsObjects = 0x01;  // NPY_ITEM_REFCOUNT
  if (a.ndim() < 1 || a.ndim() > 2 || a.dtype().flags() & kHoldsObjects) {
    throw py::type_error("Expected an array of plain values with one or two dimensions.");
  }
  const bool flat = a.ndim() == 1;
  return {static_cast<const char*>(a.data()), a.shape(0),  flat ? 1 : a.shape(1), a.strides(0),
          flat ? a.itemsize() : a.strides(1), a.itemsize()};
}

py::array runs_of(const py::array& from, const py::array& starts, py::handle ends) {
  const RawArray raw = raw_array(from);
  if (raw.cols != 1 || !(from.flags() & py::array::c_style)) {
    throw py::type_error("Expected a contiguous vector.");
  }
  Arguments in;
  const Index count = starts.size();
  const auto* first = in.vector<std::int64_t>(starts, count, "starts");
  const auto* last = in.vector<std::int64_t>(ends, count + 1, "ends");
  require_memory(last[count], 1, volume(raw.item_size) / sizeof(double), "the chosen rows");
  py::array out(from.dtype(), std::vector<Index>{last[count]});
  char* const data = static_cast<char*>(out.mutable_data());
  without_gil(volume(last[count]), [&] { take_runs(raw, first, last, count, data); });
  return out;
}

// The data, indices and indptr.
py::tuple other_format(py::handle x) {
  const Table table = Arguments().table(x);
  if (!table.sparse()) throw py::type_error("Expected a sparse matrix.");
  auto result = std::make_unique<Table>();
  without_gil(table.entries(), [&] { *result = in_other_format(table); });
  const py::capsule owner(result.get(), [](void* p) { delete static_cast<Table*>(p); });
  const Compressed& m = result.release()->compressed;
  py::tuple parts;
  m.visit([&](auto values, auto indices, auto starts) {
    parts = py::make_tuple(py::array(m.stored, values, owner), py::array(m.stored, indices, owner),
                           py::array(m.lines + 1, starts, owner));
  });
  return parts;
}

py::array take(const py::array& from, const py::array& rows) {
  const RawArray raw = raw_array(from);
  Arguments in;
  const Index count = rows.size(), size = from.itemsize();
  const auto* listed = in.vector<std::int64_t>(rows, count, "rows");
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
  m.def("take_runs", &runs_of, "array"_a, "starts"_a, "ends"_a);
  m.def("other_format", &other_format, "x"_a);
  m.def("take_rows", &take, "array"_a, "rows"_a);
}

}  // namespace pyprep::bindings
