// Threads, and the services that the core takes from Python.
#include "base/host.h"
#include "base/parallel.h"
#include "bindings/arrays.h"
#include "bindings/gil.h"

namespace pyprep::bindings {
namespace {

using namespace py::literals;

// Never released, since the interpreter may be gone before static destructors run.
py::handle available_memory;
unsigned long main_thread = 0;

// Set on a Python thread that works for another, which may call the work off.
thread_local py::handle cancelled;

void enter_worker(bool serial, py::object is_cancelled) {
  set_serial(serial);
  cancelled.dec_ref();
  cancelled = is_cancelled.is_none() ? py::handle() : is_cancelled.release();
}

void check_signals() {
  if (cancelled) {
    with_gil([] {
      if (cancelled().cast<bool>()) throw std::runtime_error("The work was called off.");
    });
  }
  if (PyThread_get_thread_ident() != main_thread) return;  // Only it runs signal handlers.
  with_gil([] {
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  });
}

void connect(unsigned long thread, py::function memory) {
  main_thread = thread;
  available_memory = memory.release();
  host().check_interrupt = check_signals;
  host().available_memory = [] {
    double bytes = 0;
    with_gil([&] { bytes = available_memory().cast<double>(); });
    return bytes;
  };
}

}  // namespace

void bind_runtime(py::module_& m) {
  m.attr("eigen_version") =
      py::str("{}.{}.{}").format(EIGEN_WORLD_VERSION, EIGEN_MAJOR_VERSION, EIGEN_MINOR_VERSION);
  m.attr("compiler") = PYPREP_COMPILER;
  m.def("connect", &connect, py::kw_only(), "main_thread"_a, "available_memory"_a);
  m.def("thread_count", &thread_count);
  m.def("set_thread_count", &set_thread_count, "count"_a);
  m.def("enter_worker", &enter_worker, "serial"_a, "cancelled"_a);
  m.def("require_memory", &require_memory, "rows"_a, "cols"_a, "copies"_a, "purpose"_a);
}

}  // namespace pyprep::bindings
