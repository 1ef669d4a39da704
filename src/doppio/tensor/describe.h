#pragma once

#include "doppio/tensor/tensor.h"

namespace doppio {

/// At most `limit` elements in row-major order, separated by commas, with "..." if there are more.
std::string first_elements(const Tensor& tensor, int64_t limit);

}  // namespace doppio
