#include "bindings/arrays.h"

#include <cstring>

namespace pyprep::bindings {
namespace {

constexpr Index kMomentFields = sizeof(ColumnMoments) / sizeof(double);

DType dtype_of(const py::array& array) {
  const py::dtype dtype = array.dtype();
  const auto size = dtype.itemsize();
  const int rank = size == 1 ? 0 : size == 2 ? 1 : size == 4 ? 2 : 3;
  const auto after = [](DType first, int steps) { return DType{static_cast<int>(first) + steps}; };
  if (size <= 8 && dtype.byteorder() != '>') {
    switch (dtype.kind()) {
      case 'b': return DType::kBool;
      case 'i': return after(DType::kInt8, rank);
      case 'u': return after(DType::kUInt8, rank);
      case 'f': return after(DType::kFloat16, rank - 1);
    }
  }
  throw py::type_error("X has a dtype that cannot be read: " + std::string(py::str(dtype)) + ".");
}

py::array as_array(py::handle object, int dimensions) {
  if (!py::isinstance<py::array>(object)) throw py::type_error("Expected a NumPy array.");
  auto array = py::reinterpret_borrow<py::array>(object);
  if (array.ndim() != dimensions) {
    throw_shape("X", array, std::to_string(dimensions) + " dimensions");
  }
  return array;
}

void add_group(Table& table, py::handle block) {
  const py::array array = as_array(block, 2);
  if (!table.groups.empty() && array.shape(0) != table.rows) {
    throw_shape("X", array, "equal lengths");
  }
  table.rows = array.shape(0);
  table.groups.push_back({static_cast<const char*>(array.data()), dtype_of(array),
                          Range{table.cols, table.cols + array.shape(1)}, array.strides(0),
                          array.strides(1)});
  table.cols += array.shape(1);
}

bool aligned(const py::array& array) {
  return array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_;
}

Table sparse_table(const py::tuple& parts) {
  Table table;
  const bool csr = parts[0].cast<std::string>() == "csr";
  const auto shape = parts[1].cast<py::tuple>();
  table.storage = csr ? Storage::kCsr : Storage::kCsc;
  table.rows = shape[0].cast<Index>();
  table.cols = shape[1].cast<Index>();
  const py::array values = as_array(parts[2], 1), indices = as_array(parts[3], 1),
                  starts = as_array(parts[4], 1);
  const DType value_type = dtype_of(values), index_type = dtype_of(indices);
  const auto plain = [](const py::array& a) {
    return aligned(a) && a.flags() & py::array::c_style;
  };
  if (value_type < DType::kFloat32 ||
      (index_type != DType::kInt32 && index_type != DType::kInt64) ||
      dtype_of(starts) != index_type || !plain(values) || !plain(indices) || !plain(starts)) {
    throw py::type_error("A sparse matrix needs contiguous float data and matching indices.");
  }
  const Index lines = csr ? table.rows : table.cols;
  if (starts.size() != lines + 1 || indices.size() != values.size()) {
    throw py::value_error(
        "Malformed sparse matrix: the lengths of data, indices and indptr do not fit its shape.");
  }
  table.compressed = {lines,
                      csr ? table.cols : table.rows,
                      values.size(),
                      values.data(),
                      indices.data(),
                      starts.data(),
                      value_type == DType::kFloat32,
                      index_type == DType::kInt64};
  return table;
}

template <class T>
py::array converted(py::handle values, bool either_order) {
  const int contiguous = py::array::c_style | (either_order ? py::array::f_style : 0);
  if (py::isinstance<py::array_t<T>>(values)) {
    auto array = py::reinterpret_borrow<py::array>(values);
    if (aligned(array) && array.flags() & contiguous) return array;
  }
  constexpr int kFlags =
      py::array::c_style | py::array::forcecast | py::detail::npy_api::NPY_ARRAY_ALIGNED_;
  return py::array_t<T, kFlags>(py::reinterpret_borrow<py::object>(values));
}

}  // namespace

void throw_shape(const char* name, const py::array& given, const std::string& expected) {
  throw py::value_error(std::string(name) + " has shape " +
                        std::string(py::str(given.attr("shape"))) + "; expected " + expected + ".");
}

Table Arguments::table(py::handle x) {
  if (py::isinstance<py::tuple>(x)) return sparse_table(py::reinterpret_borrow<py::tuple>(x));
  Table table;
  if (py::isinstance<py::list>(x)) {
    for (const py::handle block : x) add_group(table, block);
  } else {
    add_group(table, x);
  }
  if (table.cols == 0) throw py::value_error("X has no columns.");
  return table;
}

template <class T>
const T* Arguments::vector(py::handle values, Index size, const char* name) {
  if (values.is_none()) return nullptr;
  py::array array = converted<T>(values, false);
  if (array.size() == 1 && size != 1) {  // As NumPy would broadcast it.
    py::array_t<T> repeated(size);
    std::fill_n(repeated.mutable_data(), size, *static_cast<const T*>(array.data()));
    array = std::move(repeated);
  }
  if (array.size() != size) throw_shape(name, array, std::to_string(size) + " values");
  kept_.push_back(array);
  return static_cast<const T*>(array.data());
}

template const double* Arguments::vector(py::handle, Index, const char*);
template const std::int32_t* Arguments::vector(py::handle, Index, const char*);
template const std::int64_t* Arguments::vector(py::handle, Index, const char*);

View Arguments::matrix(py::handle values, Index rows, Index cols, const char* name) {
  const py::array array = converted<double>(values, true);
  const auto describe = [](Index size) { return size < 0 ? "any" : std::to_string(size); };
  const bool single_row = array.ndim() == 1;
  const Index m = single_row ? 1 : array.ndim() == 2 ? array.shape(0) : -1;
  const Index n = m < 0 ? -1 : array.shape(array.ndim() - 1);
  if (m < 0 || (rows >= 0 && m != rows) || (cols >= 0 && n != cols)) {
    throw_shape(name, array, "(" + describe(rows) + ", " + describe(cols) + ")");
  }
  kept_.push_back(array);
  const auto* data = static_cast<const double*>(array.data());
  return array.flags() & py::array::c_style ? View{data, m, n, n, 1} : View{data, m, n, 1, m};
}

Array Arguments::array(py::handle values, Index size, const char* name) {
  const double* data = vector(values, size, name);
  return data ? Array(Eigen::Map<const Array>(data, size)) : Array();
}

Moments Arguments::moments(py::handle values, Index cols) {
  const View fields = matrix(values, cols, kMomentFields, "The column summary");
  if (fields.rows == 0) throw py::value_error("The column summary is empty.");
  Moments result(fields.rows);
  MatrixMap(&result.data()->weight, fields.rows, kMomentFields) = fields.eigen();
  return result;
}

Sample Arguments::sample(py::handle x, py::handle summary, py::handle weights, bool center) {
  Table data = table(x);
  if (data.rows == 0 || data.cols == 0) throw py::value_error("X is empty.");
  const double* w = vector(weights, data.rows, "sample_weight");
  if (!py::isinstance<py::tuple>(summary)) return {data, moments(summary, data.cols), w, center};
  const auto parts = py::cast<py::tuple>(summary);
  KnownProducts known{matrix(parts[1], data.cols, data.cols, "The products").eigen(),
                      parts[2].cast<bool>()};
  return {data, moments(parts[0], data.cols), w, center, std::move(known)};
}

py::array to_numpy(Matrix m) {
  const std::vector<Index> shape{m.rows(), m.cols()};
  if (m.size() < 4096) return py::array_t<double>(shape, m.data());
  auto owned = std::make_unique<Matrix>(std::move(m));
  const py::capsule owner(owned.get(), [](void* p) { delete static_cast<Matrix*>(p); });
  return py::array_t<double>(shape, owned.release()->data(), owner);
}

py::array to_numpy(const Vector& v) { return py::array_t<double>(v.size(), v.data()); }

py::array to_numpy(const Moments& moments) {
  return py::array_t<double>({length(moments), kMomentFields}, &moments.data()->weight);
}

}  // namespace pyprep::bindings
