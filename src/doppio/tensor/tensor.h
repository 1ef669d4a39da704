#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "doppio/kernels/view.h"
#include "doppio/tensor/storage.h"

namespace doppio {

/// Whether a copy may return while its work is still queued. Either way, no reader sees half of it.
enum class CopyMode : uint8_t { Blocking, NonBlocking };

/// A number of any dtype, which converts as tensor elements do.
class Scalar {
 public:
  template <class T>
    requires std::is_arithmetic_v<T>
  Scalar(T value) : is_floating_(std::is_floating_point_v<T>) {
    if constexpr (std::is_floating_point_v<T>) {
      floating_ = value;
    } else {
      integer_ = static_cast<int64_t>(value);
    }
  }

  /// The bytes of the value as an element of `dtype`.
  uint64_t bits_as(DType dtype) const;

 private:
  bool is_floating_;
  double floating_ = 0;
  int64_t integer_ = 0;
};

/// A view that keeps its memory alive and knows its device. Copies of a Tensor show the same elements.
class Tensor : public View {
 public:
  Tensor() = default;
  Tensor(const View& view, std::shared_ptr<Storage> storage) : View(view), storage_(std::move(storage)) {}

  static Tensor empty(const Dims& shape, DType dtype, Device device = {}, Memory memory = Memory::Ordinary);
  /// With the axes laid out in `order`, outermost first.
  static Tensor empty_in_order(const Dims& shape, const Dims& order, DType dtype, Device device = {},
                               Memory memory = Memory::Ordinary);
  static Tensor full(const Dims& shape, Scalar value, DType dtype, Device device = {},
                     Memory memory = Memory::Ordinary);
  /// Shares memory that `owner` keeps alive.
  static Tensor borrow(const View& view, Device device, std::shared_ptr<void> owner, Access allowed = Access::Write);

  /// A host tensor with a copy of the values.
  template <class T>
  static Tensor of(const std::vector<T>& values, const Dims& shape) {
    Tensor tensor = empty({static_cast<int64_t>(values.size())}, dtype_of<T>);
    std::copy(values.begin(), values.end(), tensor.raw<T>());
    return tensor.reshape(shape);
  }
  template <class T>
  static Tensor of(const std::vector<T>& values) {
    return of(values, {static_cast<int64_t>(values.size())});
  }

  bool defined() const { return storage_ != nullptr; }
  Device device() const { return storage().device(); }
  Storage& storage() const {
    if (!defined()) fail_undefined();
    return *storage_;
  }
  const std::shared_ptr<Storage>& shared_storage() const { return storage_; }
  /// Whether nothing else, inside or outside doppio, can see its memory.
  bool is_sole_owner() const {
    if (storage_.use_count() != 1) return false;
    // use_count() orders nothing, and the other owners' reads must come before our writes.
#ifdef __SANITIZE_THREAD__
    const std::shared_ptr<Storage> counted = storage_;  // the sanitizer sees this, and no fence
#else
    std::atomic_thread_fence(std::memory_order_acquire);
#endif
    return !storage_->is_exposed();
  }

  /// A copy of the elements in row-major order, from any device, converted to T.
  template <class T>
  std::vector<T> to_vector() const {
    const Tensor host = readable_as(dtype_of<T>);
    return std::vector<T>(host.raw<T>(), host.raw<T>() + count());
  }
  /// The elements of a contiguous host tensor, once pending work on them has ended.
  /// From then on doppio assumes that the caller may use them at any time.
  template <class T>
  std::span<T> host_span() const {
    expose_to_host(dtype_of<T>, std::is_const_v<T> ? Access::Read : Access::Write);
    return {raw<T>(), static_cast<size_t>(count())};
  }

  Tensor permute(const Dims& axes) const { return {View::permute(axes), storage_}; }
  Tensor move_axis(int64_t from, int64_t to) const { return {View::move_axis(from, to), storage_}; }
  Tensor slice(int64_t axis, int64_t start, int64_t count, int64_t step = 1) const {
    return {View::slice(axis, start, count, step), storage_};
  }
  Tensor select(int64_t axis, int64_t index) const { return {View::select(axis, index), storage_}; }
  Tensor unsqueeze(int64_t axis) const { return {View::unsqueeze(axis), storage_}; }
  Tensor unflatten(int64_t axis, const Dims& sizes) const { return {View::unflatten(axis, sizes), storage_}; }
  Tensor expand(const Dims& shape) const { return {View::expand(shape), storage_}; }
  /// A view where strides allow one, and a copy otherwise. One size may be -1.
  Tensor reshape(const Dims& shape) const;

  /// These return the tensor itself when there is nothing to change. A copy is contiguous.
  Tensor contiguous() const;
  Tensor to(Device device, std::optional<DType> dtype = {}, CopyMode mode = CopyMode::Blocking) const;
  Tensor to(DType dtype) const { return to(device(), dtype); }
  /// A contiguous copy.
  Tensor clone() const { return clone_to(device()); }
  Tensor clone_to(Device device) const;

  /// Keeps the device, and takes the shape, dtype and values of `src`.
  void copy_from(const Tensor& src, CopyMode mode = CopyMode::Blocking);

  // Growth along axis 0, for contiguous tensors. It never waits for a GPU, views and exports keep their elements,
  // and a failure changes nothing.

  /// The rows it can have without moving.
  int64_t capacity() const;
  /// Adds uninitialised rows. If they do not fit, the capacity grows by at least `growth_pct` percent.
  void extend(int64_t rows, double growth_pct = kDefaultGrowthPct);
  void extend_to(int64_t rows, double growth_pct = kDefaultGrowthPct);
  void reserve(int64_t rows);
  void shrink_to(int64_t rows);
  /// Takes any shape, and keeps as many of the first elements, in row-major order, as fit.
  void resize(const Dims& shape);

  static constexpr double kDefaultGrowthPct = 40;

 private:
  [[noreturn]] static void fail_undefined();
  Tensor readable_as(DType dtype) const;
  void expose_to_host(DType dtype, Access access) const;
  void grow(const Dims& shape, int64_t capacity_count);
  int64_t rows_for(const char* action) const;
  int64_t room_bytes() const;

  std::shared_ptr<Storage> storage_;
};

/// Puts `tensor` on `device` if it is undefined or elsewhere, then copies. An established dtype cannot change.
void reinitialize_and_copy_from(Tensor& tensor, Device device, const Tensor& src, CopyMode mode = CopyMode::Blocking);

/// The shape with its one -1, if any, replaced so that it has `count` elements.
Dims resolve_shape(Dims shape, int64_t count);

}  // namespace doppio
