#include "doppio/tensor/tensor.h"

#include <cstring>

#include "doppio/base/check.h"
#include "doppio/base/integers.h"
#include "doppio/tensor/copy.h"

namespace doppio {

uint64_t Scalar::bits_as(DType dtype) const {
  uint64_t bits = 0;
  dispatch(PlainTypes{}, dtype, [&]<class T>() {
    const T value = is_floating_ ? convert<T>(floating_) : convert<T>(integer_);
    std::memcpy(&bits, &value, sizeof(value));
  });
  return bits;
}

Tensor Tensor::empty(const Dims& shape, DType dtype, Device device, Memory memory) {
  auto storage = std::make_shared<Storage>(device, dtype, checked_count(shape), memory);
  const View view(storage->data(), dtype, shape);
  return {view, std::move(storage)};
}

Tensor Tensor::empty_in_order(const Dims& shape, const Dims& order, DType dtype, Device device, Memory memory) {
  auto storage = std::make_shared<Storage>(device, dtype, checked_count(shape), memory);
  const View view(storage->data(), dtype, shape, dense_strides(shape, order));
  return {view, std::move(storage)};
}

Tensor Tensor::full(const Dims& shape, Scalar value, DType dtype, Device device, Memory memory) {
  Tensor tensor = empty(shape, dtype, device, memory);
  fill(tensor, value);
  return tensor;
}

Tensor Tensor::borrow(const View& view, Device device, std::shared_ptr<void> owner, Access allowed) {
  checked_count(view.shape());
  require_device(device);
  require(view.count() == 0 || address_of(view.raw()) % std::min<int64_t>(item_size(view.dtype()), 8) == 0,
          "the memory of {} is not aligned to its elements", view);
  const auto [begin, end] = view.extent();
  return {view, std::make_shared<Storage>(device, begin, end - begin, std::move(owner), allowed)};
}

void Tensor::fail_undefined() { fail("the tensor is undefined"); }

Tensor Tensor::readable_as(DType dtype) const {
  Tensor host = to(Device::cpu(), dtype).contiguous();
  host.storage().begin(Access::Read, Stream());
  return host;
}

void Tensor::expose_to_host(DType dtype, Access access) const {
  require(device().is_cpu() && is_contiguous() && dtype == this->dtype(),
          "a span of {} needs a contiguous host tensor of that dtype, got {} with strides {} on {}", dtype, *this,
          strides(), device());
  require(access == Access::Read || !storage().is_read_only(), "the tensor is read-only");
  storage().begin(access, Stream());
  if (!storage().is_exposed()) storage().expose();
}

Dims resolve_shape(Dims shape, int64_t count) {
  int64_t* const unknown = std::ranges::find(shape, -1);
  if (unknown == shape.end()) return shape;
  require(std::ranges::count(shape, -1) == 1, "shape {} has more than one -1", shape);
  const int64_t known = checked_count(shape.with(static_cast<int>(unknown - shape.begin()), 1));
  require(count == 0 || (known > 0 && count % known == 0), "{} elements do not fill shape {}", count, shape);
  *unknown = count == 0 ? 0 : count / known;
  return shape;
}

Tensor Tensor::reshape(const Dims& shape) const {
  const Dims resolved = resolve_shape(shape, count());
  if (const auto view = try_reshape(resolved)) return {*view, storage_};
  return clone().reshape(resolved);
}

Tensor Tensor::contiguous() const { return is_contiguous() ? *this : clone(); }

Tensor Tensor::clone_to(Device device) const {
  Tensor result = empty(shape(), dtype(), device);
  copy_safely(result, *this, CopyMode::Blocking);
  return result;
}

Tensor Tensor::to(Device device, std::optional<DType> dtype, CopyMode mode) const {
  const DType to = dtype.value_or(this->dtype());
  if (device == this->device() && to == this->dtype()) return *this;
  const bool pinned = mode == CopyMode::NonBlocking && device.is_cpu() && this->device().is_gpu() && count() > 0;
  Tensor result = empty(shape(), to, device, pinned ? Memory::Pinned : Memory::Ordinary);
  copy_safely(result, *this, mode);
  return result;
}

void Tensor::copy_from(const Tensor& src, CopyMode mode) {
  if (shape() == src.shape() && dtype() == src.dtype()) return copy_safely(*this, src, mode);
  const bool fits =
      is_sole_owner() && src.bytes() <= storage().bytes() && dtype() != DType::String && src.dtype() != DType::String;
  Tensor target = fits ? Tensor(View(storage_->data(), src.dtype(), src.shape()), storage_)
                       : empty(src.shape(), src.dtype(), device(), storage_->successor_memory());
  copy_safely(target, src, mode);
  target.storage_->claimed = target.bytes();
  *this = std::move(target);
}

void reinitialize_and_copy_from(Tensor& tensor, Device device, const Tensor& src, CopyMode mode) {
  const bool stays = tensor.defined() && tensor.device() == device;
  require(!stays || tensor.dtype() == src.dtype(), "cannot change a tensor of {} to {}", tensor.dtype(), src.dtype());
  if (stays) return tensor.copy_from(src, mode);
  Tensor fresh = Tensor::empty(src.shape(), src.dtype(), device);
  fresh.copy_from(src, mode);
  tensor = std::move(fresh);
}

}  // namespace doppio
