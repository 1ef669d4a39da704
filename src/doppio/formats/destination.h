#pragma once

#include "doppio/formats/tensor_files.h"

namespace doppio::formats {

/// Where the tensors of a file go.
struct Destination {
  Device device;
  std::optional<DType> float_dtype;

  DType dtype_for(DType stored) const { return with_floats_as(float_dtype, stored); }
  /// Strings stay on the host.
  Tensor receive(const Tensor& read) const {
    return read.dtype() == DType::String ? read : read.to(device, dtype_for(read.dtype()));
  }
};

}  // namespace doppio::formats
