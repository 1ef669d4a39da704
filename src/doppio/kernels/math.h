// Arithmetic for kernels.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "doppio/base/attributes.h"

#if !defined(__CUDACC__) && !defined(__clang__)
// Tells g++ that glibc's libmvec has vector forms, which its headers admit only under -ffast-math.
extern "C" {
[[gnu::simd("notinbranch")]] float expf(float) noexcept;
[[gnu::simd("notinbranch")]] float tanhf(float) noexcept;
[[gnu::simd("notinbranch")]] float powf(float, float) noexcept;
[[gnu::simd("notinbranch")]] double exp(double) noexcept;
[[gnu::simd("notinbranch")]] double tanh(double) noexcept;
}
#endif

namespace doppio::kernels {

// These call the C functions by name. The builtins behind std::exp and its kin would stay scalar.
DOPPIO_HD inline float exp(float x) { return ::expf(x); }
DOPPIO_HD inline double exp(double x) { return ::exp(x); }
DOPPIO_HD inline float tanh(float x) { return ::tanhf(x); }
DOPPIO_HD inline double tanh(double x) { return ::tanh(x); }
DOPPIO_HD inline float pow(float base, float exponent) { return ::powf(base, exponent); }

DOPPIO_HD inline int count_bits(uint64_t bits) {
#ifdef __CUDA_ARCH__
  return __popcll(bits);
#else
  return __builtin_popcountll(bits);
#endif
}

/// Integers as unsigned, so that overflow wraps. Other types as they are.
template <class T>
DOPPIO_HD auto wrapping(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::make_unsigned_t<T>>(value);
  } else {
    return value;
  }
}

/// NaN stays NaN.
template <class T>
DOPPIO_HD T rectified_if(bool relu, T x) {
  return relu && x < 0 ? 0 : x;
}

struct Plus {
  template <class T>
  DOPPIO_HD T operator()(T a, T b) const {
    return static_cast<T>(wrapping(a) + wrapping(b));
  }
};

/// Keeps `a` when `b` is NaN.
struct Larger {
  template <class T>
  DOPPIO_HD T operator()(T a, T b) const {
    return b > a ? b : a;
  }
};

}  // namespace doppio::kernels
