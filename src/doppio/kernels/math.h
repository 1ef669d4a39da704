// Arithmetic for kernels.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "doppio/base/attributes.h"

// DOPPIO_VECTOR_FORM tells g++ that glibc's libmvec has one, which its headers admit only under -ffast-math.
#if defined(__CUDACC__) || defined(__clang__)
#define DOPPIO_VECTOR_FORM(declaration)
#else
#define DOPPIO_VECTOR_FORM(declaration) extern "C" [[gnu::simd("notinbranch")]] declaration noexcept;
#endif

// These call the C functions by name. The builtins behind std::exp and its kin would stay scalar.
#define DOPPIO_MATH(name)                                       \
  DOPPIO_VECTOR_FORM(float name##f(float))                      \
  DOPPIO_VECTOR_FORM(double name(double))                       \
  namespace doppio::kernels {                                   \
  DOPPIO_HD inline float name(float x) { return ::name##f(x); } \
  DOPPIO_HD inline double name(double x) { return ::name(x); }  \
  }

DOPPIO_MATH(acos)
DOPPIO_MATH(asin)
DOPPIO_MATH(atan)
DOPPIO_MATH(cbrt)
DOPPIO_MATH(cos)
DOPPIO_MATH(cosh)
DOPPIO_MATH(erf)
DOPPIO_MATH(exp)
DOPPIO_MATH(expm1)
DOPPIO_MATH(log)
DOPPIO_MATH(log1p)
DOPPIO_MATH(sin)
DOPPIO_MATH(sinh)
DOPPIO_MATH(tan)
DOPPIO_MATH(tanh)
DOPPIO_VECTOR_FORM(float powf(float, float))

#undef DOPPIO_MATH
#undef DOPPIO_VECTOR_FORM

namespace doppio::kernels {

DOPPIO_HD inline float pow(float base, float exponent) { return ::powf(base, exponent); }
DOPPIO_HD inline double pow(double base, double exponent) { return ::pow(base, exponent); }

template <class T>
DOPPIO_HD T sigmoid(T x) {
  return 1 / (1 + exp(-x));
}

/// log(1 + exp(x)), which does not overflow.
template <class T>
DOPPIO_HD T softplus(T x) {
  return (x > 0 ? x : 0) + log1p(exp(-std::abs(x)));
}

/// NaN stays NaN.
template <class T>
DOPPIO_HD T clamped(T x, T low, T high) {
  const T capped = x > high ? high : x;
  return capped < low ? low : capped;
}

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
