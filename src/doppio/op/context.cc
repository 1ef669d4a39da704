#include "doppio/op/context.h"

#include <new>
#include <random>
#include "doppio/base/files.h"
#include "doppio/device/scratch.h"
#include "doppio/op/blob_lock.h"

namespace doppio {

Tensor Context::scratch(const Dims& shape, DType dtype, const Dims& order) {
  std::byte* const planned =
      dtype == DType::String ? nullptr : ScratchRegion::take(target_.device, checked_count(shape) * item_size(dtype));
  if (planned != nullptr)
    return Tensor::borrow({planned, dtype, shape, dense_strides(shape, order)}, target_.device, nullptr);
  Tensor tensor = Tensor::empty_in_order(shape, order, dtype, target_.device);
  access_->writes(tensor);
  return scratch_.emplace_back(std::move(tensor));
}

Tensor Context::in_order(const Tensor& tensor, const Dims& order) {
  if (tensor.View::permute(order).is_contiguous()) return tensor;
  Tensor result = scratch(tensor.shape(), tensor.dtype(), order);
  copy(result, tensor);
  return result;
}

void Context::updated(Tensor& output, const Tensor& input) {
  if (output.defined()) return;
  output = writing(Tensor::empty(input.shape(), input.dtype(), input.device()));
  copy(output, input);
}

const Files& Context::files() const {
  static const Files kNone;
  return surroundings_.files ? *surroundings_.files : kNone;
}

void Context::wait(FunctionRef<void()> blocking) const {
  surroundings_.lock ? surroundings_.lock->lend_to_wait(blocking) : blocking();
}

kernels::Fault* Context::fault() {
  // Kernels write straight into pinned host memory, so a run without faults copies nothing.
  const bool pinned = target_.device.is_gpu();
  if (!fault_.defined() || (pinned && !fault_.storage().is_pinned())) {
    fault_ = Tensor::empty({sizeof(kernels::Fault)}, DType::UInt8, Device::cpu(),
                           pinned ? Memory::Pinned : Memory::Ordinary);
    new (fault_.raw()) kernels::Fault();
  }
  access_->writes(fault_);
  fault_used_ = true;
  return fault_.raw<kernels::Fault>();
}

void Context::raise_fault() {
  fault_used_ = false;
  fault_.storage().begin(Access::Write, Stream());
  fault_.raw<kernels::Fault>()->raise();
}

kernels::Random Context::random() {
  // Without a seed each series has its own key, so that forked processes do not repeat one another.
  if (!seed_) {
    thread_local std::random_device entropy;
    return {uint64_t{entropy()} << 32 | entropy(), 0};
  }
  // The position in the net is part of the key, so that operators under one seed draw different numbers.
  return {*seed_ | position_ << 32, series_++};
}

}  // namespace doppio
