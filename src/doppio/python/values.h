// Python's spellings of devices, dtypes, shapes and numbers.
#pragma once

#include "doppio/formats/tensor_files.h"
#include "doppio/python/bindings.h"

namespace doppio::python {

/// A function of doppio._arrays, which handles the rare cases in Python.
nb::object helper(const char* name);

/// Calls a helper, and turns its doppio.Error back into a C++ one, to which callers can add a place.
template <class... Args>
nb::object call_helper(const char* name, const Args&... args) {
  try {
    return helper(name)(args...);
  } catch (const nb::python_error& error) {
    if (error.matches(helper("Error"))) throw Error(nb::str(error.value()).c_str());
    throw;
  }
}

Device device_from(nb::handle object);
DType dtype_from(nb::handle object);
std::optional<DType> optional_dtype_from(nb::handle object);
/// An integer, or a sequence of them.
Dims dims_from(nb::handle object);
/// Both f(2, 3) and f((2, 3)).
Dims dims_from_args(const nb::args& args);
int64_t integer_from(nb::handle object);
Scalar scalar_from(nb::handle object);
/// A str as UTF-8, or bytes.
std::string string_from(nb::handle object);

nb::tuple to_tuple(const Dims& dims);
nb::dict to_dict(NamedTensors tensors);

}  // namespace doppio::python
