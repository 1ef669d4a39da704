#pragma once

#include <utility>

#include "doppio/kernels/launch.h"
#include "doppio/kernels/loop.h"

namespace doppio::kernels {
namespace detail {

using DenseLoop = void (*)(const void* functor, std::byte* const* operands, int64_t count);

/// g++ does not vectorise a loop that loads bool.
template <class T>
using Loaded = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <class F, class Out, class... In>
DOPPIO_VECTORIZED void dense_loop(const void* functor, std::byte* const* operands, int64_t count) {
  [&]<size_t... I>(std::index_sequence<I...>) {
    [](const F f, int64_t n, Out* out, const Loaded<In>*... in) {
#pragma omp simd
      for (int64_t i = 0; i < n; ++i) out[i] = f(static_cast<In>(in[i])...);
    }(*static_cast<const F*>(functor), count, reinterpret_cast<Out*>(operands[0]),
      reinterpret_cast<const Loaded<In>*>(operands[I + 1])...);
  }(std::index_sequence_for<In...>{});
}

/// Feeds a dense loop from any strides and storage types, on all threads. Operand 0 is the output.
void run_map(const Loop& loop, const DType* stored, const DType* computed, DenseLoop dense, const void* functor);

}  // namespace detail

template <class Out, class... In, class F, class... Views>
void map(Cpu, const F& functor, const View& out, const Views&... in) {
  static_assert(sizeof...(In) == sizeof...(Views) && sizeof...(In) < kMaxOperands);
  static constexpr DType kStored[] = {dtype_of<Out>, dtype_of<In>...};
  static constexpr DType kComputed[] = {dtype_of<Wide<Out>>, dtype_of<Wide<In>>...};
  detail::run_map(Loop({&out, &in...}), kStored, kComputed, &detail::dense_loop<F, Wide<Out>, Wide<In>...>, &functor);
}

}  // namespace doppio::kernels
