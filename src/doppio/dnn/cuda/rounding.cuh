#pragma once

#include "doppio/base/convert.h"
#include "doppio/kernels/math.h"
#include "doppio/kernels/words.h"

namespace doppio::dnn {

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
