#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "doppio/base/dims.h"
#include "doppio/base/dtype.h"

namespace doppio {

/// Typed, strided memory that someone else owns. Strides count elements, and may be zero or negative.
class View {
 public:
  View() = default;
  View(void* data, DType dtype, const Dims& shape, const Dims& strides)
      : data_(static_cast<std::byte*>(data)), dtype_(dtype), shape_(shape), strides_(strides) {}
  View(void* data, DType dtype, const Dims& shape) : View(data, dtype, shape, dense_strides(shape)) {}

  /// The address of the first element. Nothing is awaited, so it is for kernels and not for users.
  template <class T = std::byte>
  T* raw() const {
    return reinterpret_cast<T*>(data_);
  }
  DType dtype() const { return dtype_; }
  const Dims& shape() const { return shape_; }
  const Dims& strides() const { return strides_; }
  int rank() const { return shape_.size(); }
  int64_t count() const { return shape_.product(); }
  int64_t bytes() const { return count() * item_size(dtype_); }
  /// Turns an axis that may count from the end into 0 <= axis < rank.
  int axis(int64_t axis) const { return wrap_axis(axis, rank()); }
  int64_t size(int64_t axis) const { return shape_[this->axis(axis)]; }

  bool is_contiguous() const;
  /// Whether some permutation of it is contiguous.
  bool is_dense() const;
  /// The axes from the largest stride to the smallest.
  Dims axis_order() const;
  /// Whether two of its elements may have one address.
  bool may_overlap_itself() const;
  bool may_overlap(const View& other) const;
  bool same_type_as(const View& other) const {
    return dtype_ == other.dtype_ && shape_ == other.shape_ && strides_ == other.strides_;
  }
  /// Whether each element has the same address and dtype in both.
  bool same_as(const View& other) const;
  /// The first byte it touches, and the one after its last.
  std::pair<std::byte*, std::byte*> extent() const;

  View permute(const Dims& axes) const;
  View move_axis(int64_t from, int64_t to) const;
  /// `count` elements of an axis from `start`, `step` apart.
  View slice(int64_t axis, int64_t start, int64_t count, int64_t step = 1) const;
  View select(int64_t axis, int64_t index) const;
  View unsqueeze(int64_t axis) const;
  /// Splits an axis into several.
  View unflatten(int64_t axis, const Dims& sizes) const;
  /// Broadcasts, by NumPy's rule.
  View expand(const Dims& shape) const;
  /// The same elements in row-major order under another shape, if strides can express that.
  std::optional<View> try_reshape(const Dims& shape) const;

 private:
  std::byte* data_ = nullptr;
  DType dtype_ = DType::Float32;
  Dims shape_;
  Dims strides_;
};

/// As in "float32[2, 3]".
std::string to_string(const View& view);

}  // namespace doppio
