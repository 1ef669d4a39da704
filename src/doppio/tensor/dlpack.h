// Exchange with other libraries. Their work is invisible to doppio, so it is ordered here, at the border.
#pragma once

#include "doppio/tensor/tensor.h"

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace doppio {

/// Shares the tensor with a library that will use it on `consumer`, which is ordered after doppio's work on it.
/// With the host stream that work is awaited. A tensor with negative strides is copied, since PyTorch aborts on them.
DLManagedTensorVersioned* to_dlpack(const Tensor& tensor, Stream consumer = {});
/// For consumers older than DLPack 1.0. A read-only tensor is copied, since they cannot be told.
DLManagedTensor* to_legacy_dlpack(const Tensor& tensor, Stream consumer = {});
bool export_needs_copy(const Tensor& tensor, bool versioned);

/// Takes ownership, even if it fails. The producer's work must be ordered before the device's current stream.
Tensor from_dlpack(DLManagedTensorVersioned* managed);
Tensor from_dlpack(DLManagedTensor* managed);

/// Marks a tensor as reachable by another library, on `consumer`, until it is destroyed.
class Export {
 public:
  Export(Tensor tensor, Stream consumer);
  ~Export();
  Export(const Export&) = delete;
  Export& operator=(const Export&) = delete;

  const Tensor& tensor() const { return tensor_; }

 private:
  Tensor tensor_;
  Stream consumer_;
};

}  // namespace doppio
