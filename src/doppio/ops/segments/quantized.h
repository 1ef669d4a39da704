// A quantised row is a byte for each value, and then its scale and its lowest value as float32.
#pragma once

#include <cstring>

#include "doppio/base/check.h"
#include "doppio/kernels/view.h"

namespace doppio::ops {

struct Quantization {
  float scale, lowest;

  /// They need not be aligned.
  DOPPIO_HD static Quantization of(const uint8_t* after_values) {
    Quantization stored;
    std::memcpy(&stored, after_values, sizeof stored);
    return stored;
  }
  DOPPIO_HD Quantization times(float factor) const { return {scale * factor, lowest * factor}; }
  DOPPIO_HD float value(uint8_t byte) const { return static_cast<float>(byte) * scale + lowest; }
};

inline Dims dequantized_shape(const View& rows) {
  constexpr int64_t kTail = sizeof(Quantization);
  require(rows.rank() >= 2 && rows.size(-1) > kTail, "quantised rows have more than {} bytes, got {}", kTail, rows);
  return rows.shape().with(rows.rank() - 1, rows.size(-1) - kTail);
}

}  // namespace doppio::ops
