// Conversion between element types. Each rounds once, and gives the same bits on the CPU and the GPU.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "doppio/base/attributes.h"

namespace doppio {

struct Float16 {
  uint16_t bits;
};

struct BFloat16 {
  uint16_t bits;
};

/// A bool as other libraries store it: any byte but zero is true.
struct BoolByte {
  uint8_t bits;
};

template <class T>
inline constexpr bool is_half = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

/// The type in which arithmetic on T is done.
template <class T>
using Wide = std::conditional_t<is_half<T>, float, T>;

namespace detail {

// The hardware of the two devices treats NaN payloads differently, so conversions drop them.
inline constexpr uint16_t kFloat16NaN = 0x7e00;
inline constexpr uint16_t kBFloat16NaN = 0x7fc0;

DOPPIO_HD inline float to_float(BFloat16 value) { return std::bit_cast<float>(uint32_t{value.bits} << 16); }

DOPPIO_HD inline float to_float(Float16 value) {
#ifdef __CUDA_ARCH__
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value.bits));
  return result;
#else
  const uint32_t magnitude = value.bits & 0x7fffU;
  const uint32_t rebias = magnitude >= 0x7c00 ? 224U << 23 : 112U << 23;
  const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F);
  const uint32_t bits = magnitude < 0x400 ? subnormal : (magnitude << 13) + rebias;
  return std::bit_cast<float>(bits | (value.bits & 0x8000U) << 16);
#endif
}

DOPPIO_HD inline BFloat16 to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  return {static_cast<uint16_t>(value != value ? kBFloat16NaN : rounded)};
}

DOPPIO_HD inline Float16 to_float16(float value) {
#ifdef __CUDA_ARCH__
  uint16_t rounded;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(rounded) : "f"(value));
#else
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7fffffff;
  const uint32_t normal = (magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  // The last place of 0.5 is that of a subnormal float16, so the addition does the rounding.
  const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - (126U << 23);
  const uint32_t finite = magnitude < (113U << 23) ? subnormal : normal;
  const uint32_t rounded = (magnitude >= (143U << 23) ? 0x7c00 : finite) | (bits >> 16 & 0x8000);
#endif
  return {static_cast<uint16_t>(value != value ? kFloat16NaN : rounded)};
}

/// Truncates to float and sets the last bit if anything was lost. Rounding that to 16 bits equals rounding once.
template <class T>
DOPPIO_HD float round_to_odd(T value) {
  if constexpr (std::is_same_v<T, int64_t>) {
    if (value > -(1 << 24) && value < (1 << 24)) return static_cast<float>(static_cast<int32_t>(value));
    const bool exact = value > -(int64_t{1} << 53) && value < (int64_t{1} << 53);
    const int64_t sticky = (value & 0x7ff) != 0 ? 0x800 : 0;
    return round_to_odd(static_cast<double>(exact ? value : (value & ~int64_t{0x7ff}) | sticky));
  } else if constexpr (std::is_same_v<T, int32_t>) {
    return round_to_odd(static_cast<double>(value));
  } else if constexpr (std::is_same_v<T, double>) {
    const auto nearest = static_cast<float>(value);
    const double back = nearest;
    const uint32_t overshot = __builtin_fabs(back) > __builtin_fabs(value) ? 1 : 0;
    return std::bit_cast<float>((std::bit_cast<uint32_t>(nearest) - overshot) | (back != value ? 1U : 0U));
  } else {
    return static_cast<float>(value);
  }
}

template <class To, class From>
DOPPIO_HD To saturate(From value) {
  constexpr To kMax = std::numeric_limits<To>::max();
  constexpr auto kLowest = static_cast<From>(std::numeric_limits<To>::min());
  constexpr From kPastMax = static_cast<From>(To{kMax / 2 + 1}) * 2;
  if constexpr (sizeof(To) == sizeof(int64_t)) {
    // Most processors convert these one by one, so the common case comes first.
    if (__builtin_fabs(value) < kPastMax) [[likely]]
      return static_cast<To>(value);
    return value > 0 ? kMax : value < 0 ? std::numeric_limits<To>::min() : 0;
  } else if constexpr (sizeof(To) < sizeof(int32_t)) {
    const From raised = value > kLowest ? value : kLowest;
    const From clamped = raised < kMax ? raised : kMax;
    return static_cast<To>(static_cast<int32_t>(kLowest == 0 || value == value ? clamped : 0));
  } else {
    const From raised = value < kLowest ? kLowest : value;
    const From in_range = value < kPastMax ? raised : From{0};
    return value >= kPastMax ? kMax : static_cast<To>(in_range);
  }
}

}  // namespace detail

/// Floats round to nearest even. Float to integer truncates and saturates, with NaN to 0. Integers wrap.
template <class To, class From>
DOPPIO_HD To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<From, BoolByte>) {
    return convert<To>(static_cast<uint8_t>(value.bits != 0));
  } else if constexpr (is_half<From>) {
    const float wide = detail::to_float(value);
    return convert<To>(wide != wide ? std::numeric_limits<float>::quiet_NaN() : wide);
  } else if constexpr (std::is_same_v<To, Float16>) {
    return detail::to_float16(detail::round_to_odd(value));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return detail::to_bfloat16(detail::round_to_odd(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    return detail::saturate<To>(value);
  } else if constexpr (std::is_floating_point_v<From>) {
    const auto rounded = static_cast<To>(value);
    return rounded != rounded ? std::numeric_limits<To>::quiet_NaN() : rounded;
  } else {
    return static_cast<To>(value);
  }
}

template <class T>
DOPPIO_HD Wide<T> widen(T value) {
  if constexpr (is_half<T>) {
    return detail::to_float(value);
  } else {
    return value;
  }
}

}  // namespace doppio
