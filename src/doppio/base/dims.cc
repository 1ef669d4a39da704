#include "doppio/base/dims.h"

#include "doppio/base/check.h"

namespace doppio {

void fail_rank(size_t rank) { fail("rank {} is above the limit of {}", rank, kMaxRank); }

Dims Dims::filled(int count, int64_t value) {
  Dims dims;
  for (int i = 0; i < count; ++i) dims.push_back(value);
  return dims;
}

Dims Dims::iota(int count) {
  Dims dims;
  for (int i = 0; i < count; ++i) dims.push_back(i);
  return dims;
}

void Dims::insert(int position, int64_t value) {
  push_back(value);
  std::rotate(begin() + position, end() - 1, end());
}

void Dims::erase(int position) {
  std::copy(begin() + position + 1, end(), begin() + position);
  --size_;
}

std::string to_string(const Dims& dims) { return text("[{}]", joined(dims)); }

int64_t checked_count(const Dims& shape) {
  if (shape.size() > kMaxRank) fail_rank(shape.size());
  // Sizes beside a zero are bounded too, and there is room for the widest element, so no stride can overflow.
  int64_t bound = 64;
  for (const int64_t size : shape) {
    require(size >= 0, "shape {} has a negative size", shape);
    require(!__builtin_mul_overflow(bound, std::max<int64_t>(size, 1), &bound), "shape {} is too large", shape);
  }
  return shape.product();
}

int wrap_axis(int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Dims broadcast_shapes(const Dims& a, const Dims& b) {
  const Dims& shorter = a.size() < b.size() ? a : b;
  Dims result = a.size() < b.size() ? b : a;
  for (int i = 0; i < shorter.size(); ++i) {
    int64_t& size = result[result.size() - shorter.size() + i];
    require(size == shorter[i] || size == 1 || shorter[i] == 1, "shapes {} and {} do not broadcast", a, b);
    if (size == 1) size = shorter[i];
  }
  return result;
}

Dims dense_strides(const Dims& shape) {
  Dims strides = shape;
  int64_t stride = 1;
  for (int i = shape.size() - 1; i >= 0; --i) {
    strides[i] = stride;
    stride *= std::max<int64_t>(shape[i], 1);
  }
  return strides;
}

Dims dense_strides(const Dims& shape, const Dims& order) {
  Dims strides = shape;
  int64_t stride = 1;
  for (int i = order.size() - 1; i >= 0; --i) {
    strides[order[i]] = stride;
    stride *= std::max<int64_t>(shape[order[i]], 1);
  }
  return strides;
}

}  // namespace doppio
