#include <cstring>

#include "doppio/device/memory.h"
#include "doppio/device/scratch.h"
#include "doppio/kernels/copy.h"
#include "doppio/kernels/cuda/convert.cuh"
#include "doppio/kernels/cuda/map.cuh"
#include "doppio/kernels/cuda/tile_plan.h"
#include "doppio/kernels/words.h"

namespace doppio::kernels {
namespace {

struct Same {
  template <class T>
  __device__ T operator()(T value) const {
    return value;
  }
};

template <class T>
struct Constant {
  T value;
  __device__ T operator()() const { return value; }
};

template <class T, int kUnroll>
__global__ void __launch_bounds__(kBlockThreads)
    repeat_kernel(const __grid_constant__ detail::Indexer<2> indexer, int64_t repeats, int64_t stride) {
  const uint32_t first = blockIdx.x * (kBlockThreads * kUnroll) + threadIdx.x;
  std::byte* at[kUnroll][2];
  indexer.locate(first, at);
  T values[kUnroll];
  for (int u = 0; u < kUnroll; ++u) values[u] = *reinterpret_cast<const T*>(at[u][1]);
  for (int64_t i = 0; i < repeats; ++i) {
    for (int u = 0; u < kUnroll; ++u) {
      if (first + u * kBlockThreads < indexer.items) *reinterpret_cast<T*>(at[u][0] + i * stride) = values[u];
    }
  }
}

/// Where long runs of a large source are repeated, each element is read once: the cache would not hold it between.
bool try_repeating(Cuda on, const Loop& loop) {
  constexpr int64_t kLongRun = 512;
  constexpr int64_t kEnoughElements = 1 << 19;
  const std::optional<int> repeating = loop.repeating_dimension(1);
  if (!repeating) return false;
  const int64_t repeats = loop.dims[*repeating].size;
  const int64_t stride = loop.dims[*repeating].strides[0];
  if (stride < kLongRun || loop.count() / repeats < kEnoughElements) return false;
  dispatch_word(loop.widths[0], [&]<class T>() {
    loop.part(*repeating, 0, 1).split(int64_t{1} << 30, [&](const Loop& once) {
      const detail::Indexer<2> indexer(once, 1);
      constexpr int kUnroll = sizeof(T) >= 8 ? 2 : 8;
      start(on, {ceil_div(indexer.items, kBlockThreads * kUnroll)}, repeat_kernel<T, kUnroll>, indexer, repeats,
            stride);
    });
  });
  return true;
}

void move_elements(Cuda on, const View& dst, const View& src) {
  Loop loop({&dst, &src});
  if (loop.rank == 1 && loop.is_dense(0) && loop.is_dense(1)) {
    return on.stream().copy_bytes(loop.data[0], loop.data[1], dst.bytes());
  }
  if (const auto plan = plan_tiles(loop)) return copy_tiles(on, *plan);
  loop.widen_elements(16);
  if (try_repeating(on, loop)) return;
  dispatch_word(loop.widths[0], [&]<class T>() { detail::map_loop<T, T>(on, Same{}, loop); });
}

}  // namespace

void copy(Cuda on, const View& dst, const View& src) {
  if (dst.count() == 0) return;
  if (dst.dtype() == src.dtype()) return move_elements(on, dst, src);
  const Loop loop({&dst, &src});
  if (!wants_tiles(loop)) return convert_elements(on, loop, dst.dtype(), src.dtype());

  // Permuting and converting are two passes, with the narrower type in between.
  const bool permute_first = item_size(src.dtype()) <= item_size(dst.dtype());
  const View wide_src = src.expand(dst.shape());
  const DType narrow = permute_first ? src.dtype() : dst.dtype();
  const Scratch scratch(on.stream(), dst.count() * item_size(narrow));
  const Dims order = (permute_first ? dst : wide_src).axis_order();
  const View between(scratch.data(), narrow, dst.shape(), dense_strides(dst.shape(), order));
  if (permute_first) {
    move_elements(on, between, src);
    convert_elements(on, Loop({&dst, &between}), dst.dtype(), narrow);
  } else {
    convert_elements(on, Loop({&between, &src}), narrow, src.dtype());
    move_elements(on, dst, between);
  }
}

void fill(Cuda on, const View& dst, uint64_t bits) {
  const Loop loop({&dst});
  dispatch_word(loop.widths[0], [&]<class T>() {
    Constant<T> constant{};
    std::memcpy(&constant.value, &bits, std::min(sizeof(T), sizeof(bits)));
    detail::map_loop<T>(on, constant, loop);
  });
}

}  // namespace doppio::kernels
