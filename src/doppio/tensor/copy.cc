#include "doppio/tensor/copy.h"

#include "doppio/base/check.h"
#include "doppio/base/integers.h"
#include "doppio/kernels/copy.h"
#include "doppio/tensor/stream_access.h"
#include "doppio/tensor/transfer.h"

namespace doppio {
namespace {

void require_writable(const Tensor& dst) {
  require(!dst.storage().is_read_only(), "the destination, {}, is read-only", dst);
  require(!dst.may_overlap_itself(), "the destination, {} with strides {}, overlaps itself", dst, dst.strides());
}

Event copy_on_device(const Tensor& dst, const Tensor& src) {
  if (dst.may_overlap(src)) {
    if (dst.raw() == src.raw() && dst.dtype() == src.dtype() && dst.strides() == src.expand(dst.shape()).strides())
      return {};
    const Tensor aside = Tensor::empty_in_order(src.shape(), src.axis_order(), src.dtype(), src.device());
    copy_on_device(aside, src);
    return copy_on_device(dst, aside);
  }
  const Stream stream = Stream::current(dst.device());
  StreamAccess access(stream);
  access.reads(src);
  access.writes(dst);
  kernels::copy(stream, dst, src);
  return access.finish();
}

/// Like NumPy, drops leading axes of size 1 that the destination lacks.
Tensor with_rank_at_most(Tensor tensor, int rank) {
  while (tensor.rank() > rank && tensor.size(0) == 1) tensor = tensor.select(0, 0);
  return tensor;
}

}  // namespace

Event copy(const Tensor& dst, const Tensor& src, CopyMode mode) {
  if (src.rank() > dst.rank() && src.size(0) == 1) return copy(dst, with_rank_at_most(src, dst.rank()), mode);
  const Device to = dst.device();
  const Device from = src.device();
  src.View::expand(dst.shape());
  require((dst.dtype() == DType::String) == (src.dtype() == DType::String), "cannot convert {} to {}", src.dtype(),
          dst.dtype());
  require_writable(dst);
  if (dst.count() == 0) return {};
  release_finished();
  return to == from ? copy_on_device(dst, src) : transfer(dst, src, mode);
}

Event copy_flat(const Tensor& dst, const Tensor& src, CopyMode mode) {
  require(dst.count() == src.count(), "a flat copy needs equal counts, but the destination is {} and the source {}",
          dst, src);
  require_writable(dst);
  if (const auto view = dst.try_reshape(src.shape())) return copy(Tensor(*view, dst.shared_storage()), src, mode);
  return copy(dst, src.reshape(dst.shape()), mode);
}

void copy_safely(const Tensor& dst, const Tensor& src, CopyMode mode) {
  const auto reachable = [](const Tensor& tensor) { return tensor.device().is_cpu() && tensor.storage().is_exposed(); };
  copy(dst, src, reachable(dst) || reachable(src) ? CopyMode::Blocking : mode);
}

Tensor cached_copy(const Tensor& tensor, Device device, const Dims& order) {
  if (tensor.device() == device && tensor.View::permute(order).is_contiguous()) return tensor;
  const CacheKey key = CacheKey() << address_of(tensor.raw()) << tensor << int64_t{device.is_gpu()} << device.index
                                  << order;
  return *std::static_pointer_cast<const Tensor>(tensor.storage().derived(key, [&] {
    auto result = std::make_shared<Tensor>(Tensor::empty_in_order(tensor.shape(), order, tensor.dtype(), device));
    copy(*result, tensor);
    return result;
  }));
}

void fill(const Tensor& dst, Scalar value) {
  require_writable(dst);
  const Stream stream = Stream::current(dst.device());
  StreamAccess access(stream);
  access.writes(dst);
  kernels::fill(stream, dst, value.bits_as(dst.dtype()));
  access.finish();
}

}  // namespace doppio
