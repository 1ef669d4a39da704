#pragma once

#include "doppio/python/bindings.h"

namespace doppio::python {

/// The parts of PyTorch that doppio calls. doppio never imports it.
class Torch {
 public:
  /// Null until the program has imported torch.
  static const Torch* if_imported();

  bool owns(nb::handle object) const {
    return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(tensor_type_.ptr())) != 0;
  }

  /// Shares a tensor's memory, after the work on torch's current stream.
  Tensor share(nb::handle tensor, Access access) const;
  /// Shares a host tensor with torch.
  nb::object wrap(const Tensor& host) const;
  /// A GPU tensor from torch's allocator, with the shape and memory format of `like`.
  nb::object empty_like(nb::handle like, Device device, DType dtype) const;
  /// A quicker `share` for a result of empty_like, with no owner: torch orders its reuse on the current stream.
  Tensor view_of_fresh(nb::handle tensor, const Dims& shape, DType dtype, Device device) const;
  /// Tells autograd that the tensor was written.
  void bump_version(nb::handle tensor) const;

  Stream current_stream(Device device) const;
  Device current_device() const;

 private:
  explicit Torch(nb::object module);

  nb::object module_;
  nb::object tensor_type_;
  nb::object to_dlpack_;
  nb::object from_dlpack_;
  nb::object empty_like_;
  // Interned once, since these are on the path of every small copy.
  nb::str requires_grad_{"requires_grad"};
  nb::str is_neg_{"is_neg"};
  nb::str data_ptr_{"data_ptr"};
  nb::str stride_{"stride"};
  mutable nb::object raw_stream_;
  mutable nb::object increment_version_;
  mutable nb::object devices_[kMaxGpus + 1];
  mutable nb::object dtypes_[kDTypeCount];
};

}  // namespace doppio::python
