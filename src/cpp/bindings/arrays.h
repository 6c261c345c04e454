// Conversions between NumPy arrays and the core's views. Every shape is checked here, so that no
// argument, however it was edited, can make the core read out of bounds.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include "bindings/gil.h"
#include "linalg/pca.h"

namespace pyprep::bindings {

namespace py = pybind11;

// Converts to the views below, and keeps alive any copy that this needs.
class Arguments {
 public:
  // X is a 2-D array, a list of 2-D arrays side by side, or a sparse matrix as a tuple of format,
  // shape, data, indices and indptr that check_sparse has passed.
  Table table(py::handle x);

  // Contiguous values, or null for None.
  template <class T = double>
  const T* vector(py::handle values, Index size, const char* name);

  // A matrix with one unit stride. A negative size accepts any.
  View matrix(py::handle values, Index rows, Index cols, const char* name);

  // Empty for None.
  Array array(py::handle values, Index size, const char* name);

  Moments moments(py::handle values, Index cols = -1);

  Sample sample(py::handle x, py::handle moments, py::handle weights, bool center);

 private:
  std::vector<py::object> kept_;
};

py::array to_numpy(Matrix m);
py::array to_numpy(const Vector& v);
py::array to_numpy(const Moments& moments);

// The matrix that `work` returns, computed without the GIL.
template <class Work>
py::array matrix_from(double values, Work&& work) {
  Matrix result;
  without_gil(values, [&] { result = work(); });
  return to_numpy(std::move(result));
}

[[noreturn]] void throw_shape(const char* name, const py::array& given,
                              const std::string& expected);

}  // namespace pyprep::bindings
