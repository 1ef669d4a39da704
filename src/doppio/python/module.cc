#include <cstring>

#include "doppio/base/config.h"
#include "doppio/base/interrupt.h"
#include "doppio/python/bindings.h"

namespace doppio::python {
namespace {

/// Blob and file names need not be UTF-8, and the message must still arrive.
void raise(PyObject* type, const char* message) {
  const nb::object text =
      nb::steal(PyUnicode_DecodeUTF8(message, static_cast<Py_ssize_t>(std::strlen(message)), "backslashreplace"));
  if (text.is_valid()) PyErr_SetObject(type, text.ptr());
}

void check_signals() {
  const GilHeld gil;
  if (PyErr_CheckSignals() != 0) throw Interrupted{std::make_exception_ptr(nb::python_error())};
}

void translate(const std::exception_ptr& thrown, void* error_type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Interrupted& interrupted) {
    try {
      std::rethrow_exception(interrupted.cause);
    } catch (nb::python_error& error) {
      error.restore();
    }
  } catch (const OutOfMemory& error) {
    raise(PyExc_MemoryError, error.what());
  } catch (const Error& error) {
    raise(static_cast<PyObject*>(error_type), error.what());
  }
}

}  // namespace
}  // namespace doppio::python

NB_MODULE(_core, module) {
  using namespace doppio::python;
  // Tensors that other libraries still hold at exit are not leaks.
  nb::set_leak_warnings(false);
  PyObject* error =
      PyErr_NewExceptionWithDoc("doppio.Error", "A failure that doppio reports.", PyExc_RuntimeError, nullptr);
  module.attr("Error") = nb::borrow(error);
  nb::register_exception_translator(translate, error);
  doppio::set_interrupt_check(check_signals);
  module.attr("__version__") = doppio::kVersion;

  bind_devices(module);
  bind_tensor(module);
  bind_transfers(module);
  bind_operators(module);
  bind_python_operators(module);
  bind_model(module);
  bind_workspace(module);
  bind_nets(module);
  bind_databases(module);
}
