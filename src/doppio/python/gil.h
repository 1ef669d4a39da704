// Python ends a daemon thread that asks for the GIL during shutdown by unwinding its stack, which aborts in a
// destructor. These guards put such a thread to sleep instead, as Python 3.14 does itself.
#pragma once

#include <Python.h>
#include <cxxabi.h>
#include <unistd.h>

namespace doppio::python {

template <class Take>
void take_gil(const Take& take) noexcept {
  try {
    take();
  } catch (abi::__forced_unwind&) {
    for (;;) pause();
  }
}

class GilReleased {
 public:
  GilReleased() : state_(PyEval_SaveThread()) {}
  ~GilReleased() {
    take_gil([&] { PyEval_RestoreThread(state_); });
  }
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;

 private:
  PyThreadState* state_;
};

class GilHeld {
 public:
  GilHeld() {
    take_gil([&] { state_ = PyGILState_Ensure(); });
  }
  ~GilHeld() { PyGILState_Release(state_); }
  GilHeld(const GilHeld&) = delete;
  GilHeld& operator=(const GilHeld&) = delete;

 private:
  PyGILState_STATE state_{};
};

}  // namespace doppio::python
