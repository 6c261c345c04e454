#include <pybind11/pybind11.h>

namespace pyprep::bindings {
void bind_runtime(pybind11::module_& m);
void bind_data(pybind11::module_& m);
void bind_linalg(pybind11::module_& m);
void bind_glm(pybind11::module_& m);
}  // namespace pyprep::bindings

PYBIND11_MODULE(PYPREP_MODULE, m) {
  pyprep::bindings::bind_runtime(m);
  pyprep::bindings::bind_data(m);
  pyprep::bindings::bind_linalg(m);
  pyprep::bindings::bind_glm(m);
}
