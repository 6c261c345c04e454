// Leaving and re-entering the interpreter.
//
// While Python shuts down, it ends any other thread that asks for the GIL by unwinding its stack,
// which aborts the process if that crosses a C++ destructor or handler. Such a thread is parked
// here instead, until the process exits.
#pragma once

#include <pybind11/pybind11.h>

#include <chrono>
#include <exception>
#include <thread>

namespace pyprep::bindings {

// Calls `body`, and returns what it threw.
template <class Body>
std::exception_ptr parked_if_ended(Body&& body) {
  struct Guard {
    bool returned = false;
    ~Guard() {
      while (!returned) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } guard;
  std::exception_ptr error;
  try {
    body();
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  guard.returned = true;
  return error;
}

// Runs `work` without the GIL, unless it handles so few values that letting go would cost more.
template <class Work>
void without_gil(double values, Work&& work) {
  if (values < 512) return work();
  const std::exception_ptr error = [&] {
    PyThreadState* const state = PyEval_SaveThread();
    const std::exception_ptr thrown = parked_if_ended(work);
    parked_if_ended([&] { PyEval_RestoreThread(state); });
    return thrown;
  }();
  if (error) std::rethrow_exception(error);
}

template <class Work>
void with_gil(Work&& work) {
  PyGILState_STATE state{};
  parked_if_ended([&] { state = PyGILState_Ensure(); });
  const std::exception_ptr error = parked_if_ended(work);
  PyGILState_Release(state);
  if (error) std::rethrow_exception(error);
}

}  // namespace pyprep::bindings
