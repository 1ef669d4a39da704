#include "doppio/kernels/reduce.h"

#include "doppio/base/integers.h"
#include "doppio/base/parallel.h"
#include "doppio/kernels/math.h"

namespace doppio::kernels {
namespace {

constexpr int64_t kBlock = 1024;
constexpr int64_t kElementsPerThread = 32768;

/// For rows of up to four sums, which stay in registers.
template <int Width, class Out, class In>
DOPPIO_VECTORIZED void fold_narrow(Out* out, const In* in, int64_t rows, int64_t length) {
  for (int64_t row = 0; row < rows; ++row, in += length, out += Width) {
    Wide<In> sums[Width] = {};
    int64_t at = 0;
    for (; at + Width <= length; at += Width) {
      for (int j = 0; j < Width; ++j) sums[j] = Plus{}(sums[j], widen(in[at + j]));
    }
    for (int j = 0; j < Width; ++j)
      out[j] = convert<Out>(at + j < length ? Plus{}(sums[j], widen(in[at + j])) : sums[j]);
  }
}

/// `count` neighbouring sums of one row, of which `length` elements are left.
template <class Out, class In>
DOPPIO_VECTORIZED void fold_block(Out* out, const In* in, int64_t count, int64_t width, int64_t length) {
  Wide<In> sums[kBlock];
  std::fill_n(sums, count, Wide<In>{});
  int64_t at = 0;
  for (; at + 3 * width + count <= length; at += 4 * width) {
    for (int64_t j = 0; j < count; ++j) {
      Wide<In> sum = sums[j];
      for (int k = 0; k < 4; ++k) sum = Plus{}(sum, widen(in[at + k * width + j]));
      sums[j] = sum;
    }
  }
  for (; at < length; at += width) {
    for (int64_t j = 0, end = std::min(count, length - at); j < end; ++j) sums[j] = Plus{}(sums[j], widen(in[at + j]));
  }
  for (int64_t j = 0; j < count; ++j) out[j] = convert<Out>(sums[j]);
}

}  // namespace

void fold(Cpu, const View& out, const View& in) {
  const int64_t width = out.size(1);
  const int64_t length = in.size(1);
  const int64_t blocks = ceil_div(width, kBlock);
  dispatch_fold(out.dtype(), in.dtype(), [&]<class Out, class In>() {
    parallel_for(out.size(0) * blocks, ceil_div(kElementsPerThread * blocks, length), [&](int64_t begin, int64_t end) {
      constexpr decltype(&fold_narrow<1, Out, In>) kNarrow[] = {fold_narrow<1, Out, In>, fold_narrow<2, Out, In>,
                                                                fold_narrow<3, Out, In>, fold_narrow<4, Out, In>};
      if (width <= 4)
        return kNarrow[width - 1](out.raw<Out>() + begin * width, in.raw<In>() + begin * length, end - begin, length);
      for (int64_t task = begin; task < end; ++task) {
        const int64_t row = task / blocks;
        const int64_t first = task % blocks * kBlock;
        fold_block(out.raw<Out>() + row * width + first, in.raw<In>() + row * length + first,
                   std::min(kBlock, width - first), width, length - first);
      }
    });
  });
}

}  // namespace doppio::kernels
