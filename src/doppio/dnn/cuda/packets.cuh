#pragma once

#include <cuda_fp16.h>

#include "doppio/base/convert.h"
#include "doppio/kernels/math.h"
#include "doppio/kernels/words.h"

namespace doppio::dnn {

/// Loads a packet, or zeros unless `inside`, as float. 16-bit floats stay in pairs, which saves taking them apart.
template <class T, int Lanes>
__device__ kernels::Packet<float, Lanes> widened(const kernels::Packet<T, Lanes>* from, bool inside) {
  kernels::Packet<float, Lanes> result;
  if constexpr (is_half<T> && Lanes % 2 == 0) {
    using Pairs = kernels::Packet<uint32_t, Lanes / 2>;
    const Pairs pairs = inside ? *reinterpret_cast<const Pairs*>(from) : Pairs{};
#pragma unroll
    for (int i = 0; i < Lanes / 2; ++i) {
      const uint32_t pair = pairs.lanes[i];
      const float2 both = std::is_same_v<T, Float16>
                              ? __half22float2(reinterpret_cast<const __half2&>(pair))
                              : float2{__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000)};
      result.lanes[2 * i] = both.x;
      result.lanes[2 * i + 1] = both.y;
    }
  } else {
    const kernels::Packet<T, Lanes> packet = inside ? *from : kernels::Packet<T, Lanes>{};
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) result.lanes[lane] = widen(packet.lanes[lane]);
  }
  return result;
}

/// The values as T, perhaps rectified, with NaN kept. For 16-bit floats one instruction does both for a pair.
template <class T, int Lanes>
__device__ kernels::Packet<T, Lanes> rounded(const float (&values)[Lanes], bool relu) {
  kernels::Packet<T, Lanes> result;
  if constexpr (is_half<T> && Lanes % 2 == 0) {
    uint32_t pairs[Lanes / 2];
#define DOPPIO_ROUND(type) \
  asm("cvt.rn." type ".f32 %0, %1, %2;" : "=r"(pairs[i]) : "f"(values[2 * i + 1]), "f"(values[2 * i]))
#pragma unroll
    for (int i = 0; i < Lanes / 2; ++i) {
      constexpr bool kFloat16 = std::is_same_v<T, Float16>;
      if (kFloat16 && relu) DOPPIO_ROUND("relu.f16x2");
      if (kFloat16 && !relu) DOPPIO_ROUND("f16x2");
      if (!kFloat16 && relu) DOPPIO_ROUND("relu.bf16x2");
      if (!kFloat16 && !relu) DOPPIO_ROUND("bf16x2");
    }
#undef DOPPIO_ROUND
    memcpy(&result, pairs, sizeof(result));
  } else {
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) result.lanes[lane] = convert<T>(kernels::rectified_if(relu, values[lane]));
  }
  return result;
}

}  // namespace doppio::dnn
