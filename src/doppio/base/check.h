#pragma once

#ifdef __CUDACC__

namespace doppio {
// nvcc cannot read fmt. It parses the host code that stands beside kernels, and g++ compiles it.
template <class... Args>
void require(bool holds, const char* format, const Args&... args);
}  // namespace doppio

#else

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <type_traits>

#include "doppio/base/error.h"

namespace doppio {
namespace detail {

template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (requires { to_string(value); }) {
    return to_string(value);
  } else {
    return (value);
  }
}

}  // namespace detail

template <class... Args>
using Format = fmt::format_string<decltype(detail::printable(std::declval<const Args&>()))...>;

/// fmt::format, which also prints whatever has a `to_string`.
template <class... Args>
std::string text(Format<Args...> format, const Args&... args) {
  return fmt::format(format, detail::printable(args)...);
}

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Format<Args...> format, const Args&... args) {
  throw Error(text<Args...>(format, args...));
}

template <class... Args>
void require(bool holds, Format<Args...> format, const Args&... args) {
  if (!holds) [[unlikely]] {
    fail<Args...>(format, args...);
  }
}

/// The items, separated by commas. Those past `limit` are only counted.
template <class Range>
std::string joined(const Range& items, size_t limit = SIZE_MAX) {
  std::string out;
  size_t count = 0;
  for (const auto& item : items) {
    if (count++ < limit) out += text("{}{}", count > 1 ? ", " : "", item);
  }
  return count > limit ? text("{} and {} more", out, count - limit) : out;
}

inline int64_t checked_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "{} x {} does not fit in 64 bits", a, b);
  return product;
}

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "{} + {} does not fit in 64 bits", a, b);
  return sum;
}

}  // namespace doppio

#endif
