#include "doppio/kernels/view.h"

#include <cstdlib>

#include "doppio/base/check.h"

namespace doppio {

bool View::is_contiguous() const {
  int64_t expected = 1;
  for (int i = rank() - 1; i >= 0; --i) {
    if (shape_[i] != 1 && strides_[i] != expected) return count() == 0;
    expected *= shape_[i];
  }
  return true;
}

bool View::is_dense() const { return is_contiguous() || permute(axis_order()).is_contiguous(); }

Dims View::axis_order() const {
  Dims order = Dims::iota(rank());
  if (is_contiguous()) return order;
  for (int i = 1; i < rank(); ++i) {
    for (int j = i; j > 0 && std::abs(strides_[order[j]]) > std::abs(strides_[order[j - 1]]); --j) {
      std::swap(order[j], order[j - 1]);
    }
  }
  return order;
}

bool View::may_overlap_itself() const {
  if (is_contiguous()) return false;
  const Dims order = axis_order();
  int64_t reach = 0;
  for (int i = rank() - 1; i >= 0; --i) {
    const int64_t stride = std::abs(strides_[order[i]]);
    if (shape_[order[i]] > 1 && stride <= reach) return true;
    reach += (shape_[order[i]] - 1) * stride;
  }
  return false;
}

std::pair<std::byte*, std::byte*> View::extent() const {
  if (count() == 0) return {data_, data_};
  int64_t low = 0;
  int64_t high = 1;
  for (int i = 0; i < rank(); ++i) (strides_[i] < 0 ? low : high) += (shape_[i] - 1) * strides_[i];
  return {data_ + low * item_size(dtype_), data_ + high * item_size(dtype_)};
}

bool View::same_as(const View& other) const {
  bool same = data_ == other.data_ && dtype_ == other.dtype_ && shape_ == other.shape_;
  for (int i = 0; same && i < rank(); ++i) same = shape_[i] == 1 || strides_[i] == other.strides_[i];
  return same;
}

bool View::may_overlap(const View& other) const {
  const auto [begin, end] = extent();
  const auto [other_begin, other_end] = other.extent();
  return std::max(begin, other_begin) < std::min(end, other_end);
}

View View::permute(const Dims& axes) const {
  View result = *this;
  unsigned seen = 0;
  for (int i = 0; i < axes.size() && axes.size() == rank(); ++i) {
    const int from = axis(axes[i]);
    seen |= 1U << from;
    result.shape_[i] = shape_[from];
    result.strides_[i] = strides_[from];
  }
  require(axes.size() == rank() && seen == (1U << rank()) - 1, "{} is not a permutation of the axes of {}", axes,
          *this);
  return result;
}

View View::move_axis(int64_t from, int64_t to) const {
  Dims axes = Dims::iota(rank());
  axes.erase(axis(from));
  axes.insert(axis(to), from);
  return permute(axes);
}

View View::slice(int64_t axis, int64_t start, int64_t count, int64_t step) const {
  const int a = this->axis(axis);
  View result = *this;
  result.shape_[a] = count;
  if (count == 0) return result;
  const auto inside = [&](int64_t index) { return index >= 0 && index < shape_[a]; };
  require(count > 0 && inside(start) && inside(checked_add(start, checked_mul(count - 1, step))),
          "{} elements from index {}, {} apart, are not all inside axis {} of {}", count, start, step, a, *this);
  if (count > 1) result.strides_[a] *= step;
  if (this->count() > 0) result.data_ += start * strides_[a] * item_size(dtype_);
  return result;
}

View View::select(int64_t axis, int64_t index) const {
  const int a = this->axis(axis);
  require(index >= -shape_[a] && index < shape_[a], "index {} is out of range for axis {} of {}", index, a, *this);
  View result = slice(a, index < 0 ? index + shape_[a] : index, 1);
  result.shape_.erase(a);
  result.strides_.erase(a);
  return result;
}

View View::unsqueeze(int64_t axis) const {
  const int a = wrap_axis(axis, rank() + 1);
  View result = *this;
  result.shape_.insert(a, 1);
  result.strides_.insert(a, a < rank() ? strides_[a] * shape_[a] : 1);
  return result;
}

View View::unflatten(int64_t axis, const Dims& sizes) const {
  const int a = this->axis(axis);
  require(checked_count(sizes) == shape_[a], "axis {} of {} does not split into {}", a, *this, sizes);
  Dims strides = dense_strides(sizes);
  for (int64_t& stride : strides) stride *= strides_[a];
  return {data_, dtype_, shape_.first(a) + sizes + shape_.from(a + 1),
          strides_.first(a) + strides + strides_.from(a + 1)};
}

View View::expand(const Dims& shape) const {
  if (shape == shape_) return *this;
  const int added = shape.size() - rank();
  Dims strides = Dims::filled(shape.size(), 0);
  for (int i = 0; i < rank(); ++i) {
    require(added >= 0 && (shape_[i] == shape[added + i] || shape_[i] == 1), "{} does not broadcast to {}", *this,
            shape);
    if (shape_[i] == shape[added + i]) strides[added + i] = strides_[i];
  }
  return {data_, dtype_, shape, strides};
}

std::optional<View> View::try_reshape(const Dims& shape) const {
  require(checked_count(shape) == count(), "cannot reshape {} to {}", *this, shape);
  if (is_contiguous()) return View(data_, dtype_, shape);

  // From the innermost axis, old axes merge into evenly spaced runs, and each new axis is cut from one run.
  Dims strides = shape;
  int old_axis = rank() - 1;
  int64_t run = 1;
  int64_t stride = 1;
  for (int i = shape.size() - 1; i >= 0; --i) {
    for (; run % shape[i] != 0; run *= shape_[old_axis--]) {
      if (run == 1) stride = strides_[old_axis];
      if (shape_[old_axis] != 1 && strides_[old_axis] != stride * run) return std::nullopt;
    }
    strides[i] = stride;
    stride *= shape[i];
    run /= shape[i];
  }
  return View(data_, dtype_, shape, strides);
}

std::string to_string(const View& view) { return text("{}{}", view.dtype(), view.shape()); }

}  // namespace doppio
