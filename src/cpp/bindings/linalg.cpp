// Affine maps, covariance and eigenvectors.
#include "base/host.h"
#include "base/product.h"
#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "linalg/cholesky.h"
#include "linalg/pca.h"
#include "linalg/rescale.h"

namespace pyprep::bindings {
namespace {

using namespace py::literals;

// `parts` is (center, matrix, divisor, factor, offset).
AffineMap read_map(Arguments& in, py::handle parts, Index inputs) {
  const auto tuple = py::cast<py::tuple>(parts);
  AffineMap map;
  map.inputs = map.outputs = inputs;
  map.center = in.vector(tuple[0], inputs, "The fitted mean");
  if (!tuple[1].is_none()) {
    map.matrix = in.matrix(tuple[1], -1, inputs, "The fitted matrix of weights");
    map.outputs = map.matrix.rows;
  }
  map.divisor = in.vector(tuple[2], map.outputs, "The fitted scale");
  map.factor = in.vector(tuple[3], map.outputs, "The fitted scale");
  map.offset = in.vector(tuple[4], map.outputs, "The fitted offset");
  return map;
}

py::array apply(py::handle x, const py::list& chain, int response_code, bool float32) {
  Arguments in;
  const Table table = in.table(x);
  std::vector<AffineMap> maps;
  for (const py::handle parts : chain) {
    maps.push_back(read_map(in, parts, maps.empty() ? table.cols : maps.back().outputs));
  }
  const Response response{response_code};
  if (maps.empty() || !maps.back().matrix.data ||
      (response != Response::kScores && !maps.back().outputs)) {
    throw py::value_error("The fitted matrix of weights is missing or empty.");
  }
  const Index width = response_width(response, maps.back().outputs);
  require_memory(table.rows, width, float32 ? 0.5 : 1, "the result");
  const auto run = [&](auto out) -> py::array {
    const Output data = out.mutable_data();
    without_gil(table.entries() * volume(width), [&] { apply_maps(table, maps, response, data); });
    return out;
  };
  if (response == Response::kClassIndex) return run(py::array_t<std::int64_t>(table.rows));
  if (float32) return run(py::array_t<float>({table.rows, width}));
  return run(py::array_t<double>({table.rows, width}));
}

// Calls work(view) on `out`, or on a new array laid out like x, and returns that array.
template <class Work>
py::array with_output(const Table& x, py::handle out, bool float32, Work&& work) {
  const auto run = [&](auto zero) -> py::array {
    using T = decltype(zero);
    const Index rows = x.sparse() ? 1 : x.rows, cols = x.sparse() ? x.compressed.stored : x.cols;
    const bool by_rows = x.sparse() || (x.row_major() && cols > 1) || (rows == 1 && cols > 1);
    const Index row_stride = by_rows ? cols : 1, col_stride = by_rows ? 1 : rows;
    constexpr Index kSize = sizeof(T);
    if (out.is_none()) require_memory(rows, cols, kSize / 8.0, "the result");
    auto array = !out.is_none() ? py::reinterpret_borrow<py::array>(out)
                 : x.sparse()
                     ? py::array_t<T>(cols)
                     : py::array_t<T>({rows, cols}, {row_stride * kSize, col_stride * kSize});
    const int order = by_rows ? py::array::c_style : py::array::f_style;
    if (!py::isinstance<py::array_t<T>>(array) || array.size() != rows * cols ||
        !(array.flags() & order)) {
      throw py::type_error("The output does not match X.");
    }
    const Strided<T> view{static_cast<T*>(array.mutable_data()), rows, cols, row_stride,
                          col_stride};
    without_gil(x.entries(), [&] { work(view); });
    return array;
  };
  return float32 ? run(float{}) : run(double{});
}

py::array rescale(py::handle x, py::handle parts, bool float32, py::handle clip, py::handle out) {
  Arguments in;
  const Table table = in.table(x);
  const AffineMap map = read_map(in, parts, table.cols);
  Bounds bounds;
  if (const double* given = in.vector(clip, 2, "feature_range")) bounds = {given[0], given[1]};
  return with_output(table, out, float32,
                     [&](auto view) { rescale_columns(table, map, bounds, view); });
}

py::tuple normalize(py::handle x, const std::string& name, bool float32, py::handle out) {
  const Table table = Arguments().table(x);
  if (table.storage == Storage::kCsc) throw py::type_error("Expected a CSR matrix.");
  const Norm norm = name == "l1" ? Norm::kL1 : name == "l2" ? Norm::kL2 : Norm::kMax;
  Vector norms;
  const py::array result = with_output(
      table, out, float32, [&](auto view) { norms = normalize_rows(table, norm, view); });
  return py::make_tuple(result, to_numpy(norms));
}

py::tuple pca(py::handle x, py::handle moments, py::handle weights, bool center, Index n_components,
              double fraction, py::handle column_scale, bool float32, const std::string& method) {
  Arguments in;
  const Sample sample = in.sample(x, moments, weights, center);
  if (n_components < 0 || n_components > sample.x.cols) {
    throw py::value_error("n_components is out of range.");
  }
  const PcaOptions options{n_components, fraction,
                           in.array(column_scale, sample.x.cols, "The fitted scale"), float32,
                           method == "direct"   ? SpectrumMethod::kDirect
                           : method == "mixed"  ? SpectrumMethod::kMixedPrecision
                           : method == "krylov" ? SpectrumMethod::kKrylov
                                                : SpectrumMethod::kAuto};
  PcaResult result;
  without_gil(sample.x.entries(), [&] { result = principal_axes(sample, options); });
  return py::make_tuple(to_numpy(std::move(result.components)), to_numpy(result.singular_values),
                        result.total_norm, result.rest_norm);
}

py::array covariance_of(py::handle x, py::handle moments, bool center, double divisor) {
  Arguments in;
  const Sample sample = in.sample(x, moments, py::none(), center);
  return matrix_from(volume(sample.x.rows, sample.x.cols, sample.x.cols),
                     [&] { return covariance(sample, divisor); });
}

py::array factor_of(py::handle x, py::handle moments, py::handle weights, bool center) {
  Arguments in;
  const Sample sample = in.sample(x, moments, weights, center);
  return matrix_from(sample.x.entries(), [&] { return scatter_factor(sample); });
}

View square(Arguments& in, py::handle a) {
  const View m = in.matrix(a, -1, -1, "The matrix");
  if (m.rows != m.cols || m.rows == 0) throw py::value_error("Expected a square matrix.");
  if (!m.eigen().allFinite()) throw py::value_error("The matrix contains NaN or infinity.");
  require_memory(m.rows, m.cols, 2, "a decomposition");
  return m;
}

py::tuple eigenpairs(py::handle a, Index k) {
  Arguments in;
  const View m = square(in, a);
  if (k < 0 || k > m.rows) throw py::value_error("k is out of range.");
  Eigenpairs pairs;
  Matrix rows;
  without_gil(volume(m.rows, m.cols), [&] {
    pairs = eigh(m.eigen(), k);
    rows = transposed(pairs.vectors);
    fix_signs(rows);
  });
  return py::make_tuple(to_numpy(pairs.values), to_numpy(std::move(rows)));
}

py::array inverse_of(py::handle a) {
  Arguments in;
  const View m = square(in, a);
  return matrix_from(volume(m.rows, m.cols), [&] { return pseudo_inverse(m.eigen()); });
}

// Minus infinity unless the matrix is positive definite.
double log_determinant(py::handle a) {
  Arguments in;
  const View m = square(in, a);
  double result = 0;
  without_gil(volume(m.rows, m.cols), [&] { result = Cholesky(m.eigen()).log_determinant(); });
  return result;
}

}  // namespace

void bind_linalg(py::module_& m) {
  m.def("apply", &apply, "x"_a, "maps"_a, "response"_a, "float32"_a);
  m.def("rescale", &rescale, "x"_a, "map"_a, "float32"_a, "clip"_a, "out"_a);
  m.def("normalize", &normalize, "x"_a, "norm"_a, "float32"_a, "out"_a);
  m.def("pca", &pca, "x"_a, "moments"_a, "weights"_a, py::kw_only(), "center"_a, "n_components"_a,
        "fraction"_a = 0.0, "column_scale"_a = py::none(), "float32"_a = false,
        "method"_a = "auto");
  m.def("covariance", &covariance_of, "x"_a, "moments"_a, py::kw_only(), "center"_a, "divisor"_a);
  m.def("scatter_factor", &factor_of, "x"_a, "moments"_a, "weights"_a, py::kw_only(), "center"_a);
  m.def("eigh", &eigenpairs, "a"_a, "k"_a);
  m.def("log_determinant", &log_determinant, "a"_a);
  m.def("pseudo_inverse", &inverse_of, "a"_a);
}

}  // namespace pyprep::bindings
