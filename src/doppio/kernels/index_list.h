#pragma once

#include "doppio/kernels/view.h"

namespace doppio::kernels {

/// A contiguous tensor of int32 or int64, so that a kernel need not be a template on which.
class IndexList {
 public:
  IndexList() = default;
  explicit IndexList(const View& tensor) : data_(tensor.raw()), wide_(tensor.dtype() == DType::Int64) {}

  DOPPIO_HD int64_t operator[](int64_t i) const {
    return wide_ ? static_cast<const int64_t*>(data_)[i] : static_cast<const int32_t*>(data_)[i];
  }

 private:
  const void* data_;
  bool wide_;
};

}  // namespace doppio::kernels
