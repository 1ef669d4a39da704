#pragma once

#include "doppio/op/definition.h"
#include "doppio/python/bindings.h"

namespace doppio::python {

/// An attribute from a Python value. A protobuf message is a net.
Argument argument_from(nb::handle value);
/// Strings become str, or bytes if they are not UTF-8.
nb::object to_python(const Argument& argument);

}  // namespace doppio::python
