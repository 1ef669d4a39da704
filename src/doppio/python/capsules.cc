#include "doppio/python/capsules.h"

#include <dlpack/dlpack.h>

#include "doppio/base/integers.h"
#include "doppio/python/values.h"
#include "doppio/tensor/dlpack.h"

namespace doppio::python {
namespace {

constexpr int64_t kLegacyDefaultStream = 1;
constexpr int64_t kNoSynchronization = -1;

template <class Managed>
constexpr const char* kName = std::is_same_v<Managed, DLManagedTensor> ? "dltensor" : "dltensor_versioned";
template <class Managed>
constexpr const char* kUsedName =
    std::is_same_v<Managed, DLManagedTensor> ? "used_dltensor" : "used_dltensor_versioned";

template <class Managed>
Managed* unconsumed(PyObject* capsule) {
  return PyCapsule_IsValid(capsule, kName<Managed>) != 0
             ? static_cast<Managed*>(PyCapsule_GetPointer(capsule, kName<Managed>))
             : nullptr;
}

template <class Managed>
Tensor consume(PyObject* capsule) {
  Managed* managed = unconsumed<Managed>(capsule);
  require(managed != nullptr, "expected a DLPack capsule that has not been used");
  PyCapsule_SetName(capsule, kUsedName<Managed>);
  return from_dlpack(managed);
}

template <class Managed>
nb::object wrap(Managed* managed) {
  return nb::steal(PyCapsule_New(managed, kName<Managed>, [](PyObject* capsule) {
    if (Managed* unused = unconsumed<Managed>(capsule)) unused->deleter(unused);
  }));
}

}  // namespace

Stream stream_from_handle(Device device, int64_t handle) {
  return Stream::wrap(device, reinterpret_cast<NativeStream>(handle));  // NOLINT(performance-no-int-to-ptr)
}

Tensor from_capsule(nb::handle capsule) {
  const bool versioned = unconsumed<DLManagedTensorVersioned>(capsule.ptr()) != nullptr;
  return versioned ? consume<DLManagedTensorVersioned>(capsule.ptr()) : consume<DLManagedTensor>(capsule.ptr());
}

Tensor from_dlpack_object(nb::handle object) {
  const nb::object place = object.attr("__dlpack_device__")();
  const int64_t type = integer_from(place[0]);
  nb::object stream = nb::none();
  if (type == kDLCUDA || type == kDLCUDAManaged) {
    const Stream current = Stream::current(Device::cuda(static_cast<int>(integer_from(place[1]))));
    stream = nb::int_(std::max(address_of(current.native()), kLegacyDefaultStream));
  }
  const nb::object method = object.attr("__dlpack__");
  try {
    return from_capsule(method("stream"_a = stream, "max_version"_a = nb::make_tuple(DLPACK_MAJOR_VERSION, 0)));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;  // how a producer older than DLPack 1.0 answers
  }
  return from_capsule(method("stream"_a = stream));
}

nb::object to_capsule(const Tensor& tensor, Stream consumer, bool versioned) {
  return versioned ? wrap(without_gil([&] { return to_dlpack(tensor, consumer); }))
                   : wrap(without_gil([&] { return to_legacy_dlpack(tensor, consumer); }));
}

std::pair<int, int> dlpack_device(Device device) { return {device.is_cpu() ? kDLCPU : kDLCUDA, device.index}; }

nb::object dlpack_method(Tensor tensor, std::optional<int64_t> stream, std::optional<std::pair<int, int>> max_version,
                         std::optional<std::pair<int, int>> device, std::optional<bool> copy) {
  const auto [type, index] = device.value_or(dlpack_device(tensor.device()));
  if (type != kDLCPU && type != kDLCUDA) throw nb::buffer_error("doppio exports only to the CPU and CUDA");
  if (tensor.dtype() == DType::String) throw nb::buffer_error("DLPack cannot hold strings");
  const Device target = type == kDLCPU ? Device::cpu() : Device::cuda(index);
  const bool versioned = max_version && max_version->first >= 1;
  const bool must_copy = target != tensor.device() || export_needs_copy(tensor, versioned);
  if (must_copy && copy == false) {
    throw nb::buffer_error(
        "exporting this tensor needs a copy: it is on another device, has negative strides or is read-only");
  }
  if (must_copy || copy == true) tensor = without_gil([&] { return tensor.clone_to(target); });
  const bool streamless = target.is_cpu() || stream == kNoSynchronization;
  return to_capsule(tensor, streamless ? Stream() : stream_from_handle(target, stream.value_or(kLegacyDefaultStream)),
                    versioned);
}

}  // namespace doppio::python
