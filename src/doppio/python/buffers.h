// Python's buffer protocol, in both directions.
#pragma once

#include "doppio/python/bindings.h"

namespace doppio::python {

/// Shares the object's buffer. Empty if it has none, or one that a Tensor cannot show as it is.
std::optional<Tensor> from_buffer(nb::handle object);

/// The slots of Tensor.
int get_buffer(PyObject* self, Py_buffer* view, int flags);
void release_buffer(PyObject* self, Py_buffer* view);

/// Shares a host tensor's memory, and downloads a GPU tensor. Strings become an object array of bytes.
nb::object to_numpy(const Tensor& tensor);

}  // namespace doppio::python
