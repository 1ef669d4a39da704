#pragma once

#include "doppio/python/bindings.h"

namespace doppio::python {

/// NumPy's basic indexing: integers, slices, None and one Ellipsis.
Tensor indexed(Tensor tensor, nb::handle key);

}  // namespace doppio::python
