#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "doppio/base/convert.h"

namespace doppio {

enum class DType : uint8_t {
  Bool,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  UInt16,
  Float16,
  BFloat16,
  Float32,
  Float64,
  String,  ///< std::string elements, on the host only
};

inline constexpr int kDTypeCount = 12;

template <class... T>
struct Types {};

/// In the order of DType.
using AllTypes =
    Types<bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, Float16, BFloat16, float, double, std::string>;
using PlainTypes = Types<bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, Float16, BFloat16, float, double>;
using Floats = Types<float, double, Float16, BFloat16>;
using Numbers = Types<float, double, Float16, BFloat16, int32_t, int64_t>;
using Indices = Types<int32_t, int64_t>;

namespace detail {

template <class T, class... All>
constexpr DType find_dtype(Types<All...>) {
  static_assert((std::is_same_v<T, All> || ...), "not an element type");
  constexpr bool kMatches[] = {std::is_same_v<T, All>...};
  int index = 0;
  while (!kMatches[index]) ++index;
  return static_cast<DType>(index);
}

template <class... All>
constexpr std::array<uint8_t, sizeof...(All)> sizes(Types<All...>) {
  return {sizeof(All)...};
}

inline constexpr auto kItemSizes = sizes(AllTypes{});

}  // namespace detail

template <class T>
inline constexpr DType dtype_of = detail::find_dtype<std::remove_const_t<T>>(AllTypes{});

constexpr int64_t item_size(DType dtype) { return detail::kItemSizes[static_cast<size_t>(dtype)]; }
constexpr bool is_floating(DType dtype) { return dtype >= DType::Float16 && dtype <= DType::Float64; }

std::string_view to_string(DType dtype);
DType parse_dtype(std::string_view name);

class DTypeSet {
 public:
  template <class... T>
  constexpr DTypeSet(Types<T...>) : bits_(((1U << static_cast<int>(dtype_of<T>)) | ...)) {}

  constexpr explicit DTypeSet(DType only) : bits_(1U << static_cast<int>(only)) {}

  constexpr bool contains(DType dtype) const { return (bits_ >> static_cast<int>(dtype) & 1) != 0; }
  bool operator==(const DTypeSet&) const = default;

 private:
  uint32_t bits_;
};

std::string to_string(DTypeSet set);
[[noreturn]] void fail_dtype(DType got, DTypeSet accepted);

/// Calls `body.operator()<T>()` for the T in `accepted` that `dtype` names.
template <class... T, class Body>
void dispatch(Types<T...> accepted, DType dtype, const Body& body) {
  const bool found = ((dtype == dtype_of<T> && (body.template operator()<T>(), true)) || ...);
  if (!found) fail_dtype(dtype, accepted);
}

}  // namespace doppio
