#pragma once

#include <forward_list>

#include "doppio/formats/tensor_files.h"
#include "doppio/python/bindings.h"

namespace doppio::python {

/// Any library's array as a Tensor. For writing it must share the array's memory; for reading it does where it can.
Tensor tensor_from(nb::handle object, Access access = Access::Read);

/// The arrays of one call from Python. It keeps their libraries' work in order with the call's.
class ArrayCall {
 public:
  /// With a torch tensor on a GPU, the rest of the call runs on torch's current stream there.
  Tensor take(nb::handle object, Access access = Access::Read);
  /// The items of a mapping.
  NamedTensors take_named(nb::handle mapping);
  void use_stream(Stream stream);

  /// Runs the work without the GIL. If it used GPU memory that a library with unknown streams can reach,
  /// it has finished on return.
  template <class Work>
  auto run(const Work& work) const {
    const GilReleased released;
    auto result = work();
    for (const Device device : unordered_) Stream::current(device).synchronize();
    return result;
  }

 private:
  std::forward_list<StreamScope> scopes_;
  std::vector<Device> unordered_;
};

}  // namespace doppio::python
