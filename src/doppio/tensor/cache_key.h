#pragma once

#include <vector>

#include "doppio/kernels/view.h"

namespace doppio {

/// Names something that was prepared for certain shapes and settings.
class CacheKey {
 public:
  CacheKey() { values_.reserve(kUsualSize); }

  CacheKey&& operator<<(int64_t value) && {
    values_.push_back(value);
    return std::move(*this);
  }
  CacheKey&& operator<<(const Dims& dims) && {
    for (const int64_t size : dims) values_.push_back(size);
    return std::move(*this) << dims.size();
  }
  /// All of the view but its address.
  CacheKey&& operator<<(const View& view) && {
    return std::move(*this) << static_cast<int64_t>(view.dtype()) << view.shape() << view.strides();
  }

  auto operator<=>(const CacheKey&) const = default;

 private:
  static constexpr size_t kUsualSize = 64;
  std::vector<int64_t> values_;
};

}  // namespace doppio
