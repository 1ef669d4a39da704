#pragma once

#include <bit>
#include <cstdint>

#include "doppio/base/attributes.h"

namespace doppio::kernels {

/// Divides numbers below 2^31 by a fixed one with a multiplication, since a GPU has no integer divider.
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(int64_t value)
      : value_(static_cast<uint32_t>(value)),
        shift_(std::bit_width(value_ - 1)),
        magic_(static_cast<uint32_t>((((uint64_t{1} << shift_) - value_) << 32) / value_ + 1)) {}

  DOPPIO_HD uint32_t value() const { return value_; }

  /// Divides `number` in place, and returns the remainder.
  DOPPIO_HD uint32_t divide(uint32_t& number) const {
    const uint32_t quotient = (static_cast<uint32_t>(uint64_t{number} * magic_ >> 32) + number) >> shift_;
    const uint32_t remainder = number - quotient * value_;
    number = quotient;
    return remainder;
  }

 private:
  uint32_t value_;
  uint32_t shift_;
  uint32_t magic_;
};

}  // namespace doppio::kernels
