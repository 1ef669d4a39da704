#include <immintrin.h>

#include <array>

#include "doppio/kernels/cpu/patch.h"

namespace doppio::kernels {
namespace {

using Converter = void (*)(std::byte* dst, const std::byte* src, int64_t count);

template <class To, class From>
DOPPIO_VECTORIZED void convert_dense(std::byte* dst, const std::byte* src, int64_t count) {
  auto* __restrict to = reinterpret_cast<To*>(dst);
  const auto* __restrict from = reinterpret_cast<const From*>(src);
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (is_half<To>) {
      to[i].bits = convert<To>(from[i]).bits;  // g++ does not vectorise the store of a struct
    } else if constexpr (std::is_same_v<From, BoolByte>) {
      to[i] = static_cast<To>(std::min<int32_t>(from[i].bits, 1));
    } else {
      to[i] = convert<To>(from[i]);
    }
  }
}

// g++ does not vectorise a loop with the F16C instructions.
[[gnu::target("avx,f16c")]] __m256 without_payloads(__m256 values) {
  const __m256 nan = _mm256_cmp_ps(values, values, _CMP_UNORD_Q);
  return _mm256_or_ps(_mm256_andnot_ps(nan, values), _mm256_and_ps(nan, _mm256_set1_ps(__builtin_nanf(""))));
}

[[gnu::target("avx,f16c")]] void float16_from_float(std::byte* dst, const std::byte* src, int64_t count) {
  for (; count >= 8; count -= 8, src += 32, dst += 16) {
    const __m256 values = without_payloads(_mm256_loadu_ps(reinterpret_cast<const float*>(src)));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(dst), _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
  }
  if (count > 0) convert_dense<Float16, float>(dst, src, count);
}

[[gnu::target("avx,f16c")]] void float_from_float16(std::byte* dst, const std::byte* src, int64_t count) {
  for (; count >= 8; count -= 8, src += 16, dst += 32) {
    const __m256 values = _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(src)));
    _mm256_storeu_ps(reinterpret_cast<float*>(dst), without_payloads(values));
  }
  if (count > 0) convert_dense<float, Float16>(dst, src, count);
}

template <class From>
DOPPIO_VECTORIZED void round_to_odd(std::byte* dst, const std::byte* src, int64_t count) {
  auto* __restrict to = reinterpret_cast<float*>(dst);
  const auto* __restrict from = reinterpret_cast<const From*>(src);
  for (int64_t i = 0; i < count; ++i) to[i] = detail::round_to_odd(from[i]);
}

/// Two conversions with float between them, so that float16 on either end can use F16C.
template <class To, class From, Converter First, Converter Second>
void through_float(std::byte* dst, const std::byte* src, int64_t count) {
  constexpr int64_t kPiece = 512;
  alignas(64) std::byte floats[kPiece * sizeof(float)];
  for (int64_t done = 0; done < count; done += kPiece) {
    First(floats, src + done * sizeof(From), std::min(kPiece, count - done));
    Second(dst + done * sizeof(To), floats, std::min(kPiece, count - done));
  }
}

template <class To, class From>
Converter pick_converter() {
  if constexpr (std::is_same_v<To, From>) {
    return nullptr;
  } else {
    const bool f16c = __builtin_cpu_supports("avx") && __builtin_cpu_supports("f16c");
    using Stored = std::conditional_t<std::is_same_v<From, bool>, BoolByte, From>;
    if (!f16c) return convert_dense<To, Stored>;
    if constexpr (std::is_same_v<To, Float16> && std::is_same_v<From, float>) {
      return float16_from_float;
    } else if constexpr (std::is_same_v<To, Float16>) {
      return through_float<To, From, (sizeof(From) < 4 ? convert_dense<float, Stored> : round_to_odd<Wide<From>>),
                           float16_from_float>;
    } else if constexpr (std::is_same_v<From, Float16>) {
      return std::is_same_v<To, float> ? float_from_float16
                                       : through_float<To, From, float_from_float16, convert_dense<To, float>>;
    } else {
      return convert_dense<To, Stored>;
    }
  }
}

template <class... T>
auto all_converters(Types<T...>) {
  const auto into = []<class To>() { return std::array{pick_converter<To, T>()...}; };
  return std::array{into.template operator()<T>()...};
}

}  // namespace

void convert_patch(const Patch& dst, DType to, const Patch& src, DType from, Extent extent) {
  if (to == from) return move_patch(dst, src, item_size(to), extent);
  static const auto converters = all_converters(PlainTypes{});
  const Converter converter = converters[static_cast<size_t>(to)][static_cast<size_t>(from)];

  alignas(64) std::byte gathered[kPatchBytes];
  alignas(64) std::byte converted[kPatchBytes];
  const bool gather = !src.is_dense(item_size(from), extent);
  const bool scatter = !dst.is_dense(item_size(to), extent);
  if (gather) move_patch(Patch::dense(gathered, item_size(from), extent), src, item_size(from), extent);
  converter(scatter ? converted : dst.data, gather ? gathered : src.data, extent.count());
  if (scatter) move_patch(dst, Patch::dense(converted, item_size(to), extent), item_size(to), extent);
}

}  // namespace doppio::kernels
