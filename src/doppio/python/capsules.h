// DLPack's Python protocol, in both directions.
#pragma once

#include "doppio/python/bindings.h"

namespace doppio::python {

/// Consumes a capsule.
Tensor from_capsule(nb::handle capsule);
/// From an object with __dlpack__, whose work is ordered before the current stream.
Tensor from_dlpack_object(nb::handle object);

nb::object to_capsule(const Tensor& tensor, Stream consumer, bool versioned);
std::pair<int, int> dlpack_device(Device device);

/// Tensor.__dlpack__.
nb::object dlpack_method(Tensor tensor, std::optional<int64_t> stream, std::optional<std::pair<int, int>> max_version,
                         std::optional<std::pair<int, int>> device, std::optional<bool> copy);

/// Integers stand for streams in Python.
Stream stream_from_handle(Device device, int64_t handle);

}  // namespace doppio::python
