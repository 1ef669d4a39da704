#include "doppio/tensor/dlpack.h"

#include <dlpack/dlpack.h>

#include <algorithm>

#include "doppio/base/check.h"

namespace doppio {
namespace {

template <class Managed>
constexpr bool kVersioned = std::is_same_v<Managed, DLManagedTensorVersioned>;

DLDataType to_dl(DType dtype) {
  require(dtype != DType::String, "DLPack cannot hold strings");
  const DLDataTypeCode code = dtype == DType::Bool                              ? kDLBool
                              : dtype == DType::BFloat16                        ? kDLBfloat
                              : is_floating(dtype)                              ? kDLFloat
                              : dtype == DType::UInt8 || dtype == DType::UInt16 ? kDLUInt
                                                                                : kDLInt;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(item_size(dtype) * 8), 1};
}

DType from_dl(DLDataType type) {
  for (auto dtype = DType::Bool; dtype != DType::String;
       dtype = DType{static_cast<uint8_t>(static_cast<int>(dtype) + 1)}) {
    const DLDataType known = to_dl(dtype);
    if (known.code == type.code && known.bits == type.bits && type.lanes == 1) return dtype;
  }
  const char* kind = type.code == kDLUInt ? "uint" : type.code == kDLComplex ? "complex" : "a DLPack type of width ";
  return parse_dtype(text("{}{}", kind, type.bits));
}

Device from_dl(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return Device::cpu();
  require(device.device_type == kDLCUDA || device.device_type == kDLCUDAManaged,
          "DLPack device type {} is not supported", static_cast<int>(device.device_type));
  return Device::cuda(device.device_id);
}

template <class Managed>
struct Exported {
  Exported(const Tensor& tensor, Stream consumer)
      : held(tensor, consumer), shape(tensor.shape()), strides(tensor.strides()) {}
  static void destroy(Managed* managed) { delete static_cast<Exported*>(managed->manager_ctx); }

  Export held;
  Dims shape;
  Dims strides;
  Managed managed{};  // NOLINT(bugprone-invalid-enum-default-initialization): the device is set before use
};

template <class Managed>
Managed* export_tensor(const Tensor& tensor, Stream consumer) {
  const DLDataType dtype = to_dl(tensor.dtype());
  const bool copied = export_needs_copy(tensor, kVersioned<Managed>);
  auto* exported = new Exported<Managed>(copied ? tensor.clone() : tensor, consumer);
  for (int64_t& stride : exported->strides) stride = std::abs(stride);

  const Tensor& shared = exported->held.tensor();
  const DLDevice device{shared.device().is_cpu() ? kDLCPU : kDLCUDA, shared.device().index};
  Managed& managed = exported->managed;
  managed.dl_tensor = {
      shared.raw(), device, shared.rank(), dtype, exported->shape.begin(), exported->strides.begin(), 0};
  managed.manager_ctx = exported;
  managed.deleter = Exported<Managed>::destroy;
  if constexpr (kVersioned<Managed>) {
    managed.version = {DLPACK_MAJOR_VERSION, 0};
    managed.flags = (copied ? DLPACK_FLAG_BITMASK_IS_COPIED : 0) |
                    (shared.storage().is_read_only() ? DLPACK_FLAG_BITMASK_READ_ONLY : 0);
  }
  return &managed;
}

template <class Managed>
Tensor import_tensor(Managed* managed) {
  std::shared_ptr<Managed> owner(managed, [](Managed* done) {
    if (done->deleter != nullptr) done->deleter(done);
  });
  if (managed->deleter == Exported<Managed>::destroy) {
    return static_cast<Exported<Managed>*>(managed->manager_ctx)->held.tensor();
  }
  Access allowed = Access::Write;
  if constexpr (kVersioned<Managed>) {
    require(managed->version.major == DLPACK_MAJOR_VERSION, "DLPack version {} is not supported",
            managed->version.major);
    if ((managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0) allowed = Access::Read;
  }
  const DLTensor& source = managed->dl_tensor;
  if (source.ndim < 0 || source.ndim > kMaxRank) fail_rank(source.ndim);
  const Dims shape(std::span(source.shape, source.ndim));
  const Dims strides = source.strides == nullptr ? dense_strides(shape) : Dims(std::span(source.strides, source.ndim));
  const View view(static_cast<std::byte*>(source.data) + source.byte_offset, from_dl(source.dtype), shape, strides);
  Tensor tensor = Tensor::borrow(view, from_dl(source.device), std::move(owner), allowed);
  tensor.storage().end(Access::Write, Stream::current(tensor.device()).mark());
  return tensor;
}

}  // namespace

bool export_needs_copy(const Tensor& tensor, bool versioned) {
  for (int i = 0; i < tensor.rank(); ++i) {
    if (tensor.strides()[i] < 0 && tensor.shape()[i] > 1) return true;
  }
  return !versioned && tensor.storage().is_read_only();
}

Export::Export(Tensor tensor, Stream consumer) : tensor_(std::move(tensor)), consumer_(consumer) {
  tensor_.storage().begin(Access::Write, tensor_.device().is_cpu() ? Stream() : consumer_);
  tensor_.storage().expose();
}

Export::~Export() {
  Storage& storage = tensor_.storage();
  if (tensor_.device().is_gpu() && !gpu_lost_to_fork()) {
    // The consumer's work may still be queued. A borrowed stream may be gone by now, so it cannot be asked.
    const bool known = !consumer_.is_host() && !consumer_.is_borrowed();
    storage.end(Access::Write, known ? consumer_.mark() : Event::all_work(tensor_.device()));
  }
  storage.end_exposure();
}

DLManagedTensorVersioned* to_dlpack(const Tensor& tensor, Stream consumer) {
  return export_tensor<DLManagedTensorVersioned>(tensor, consumer);
}

DLManagedTensor* to_legacy_dlpack(const Tensor& tensor, Stream consumer) {
  return export_tensor<DLManagedTensor>(tensor, consumer);
}

Tensor from_dlpack(DLManagedTensorVersioned* managed) { return import_tensor(managed); }
Tensor from_dlpack(DLManagedTensor* managed) { return import_tensor(managed); }

}  // namespace doppio
