#include <cstring>

#include "doppio/device/memory.h"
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

void move_elements(Cuda on, const View& dst, const View& src) {
  Loop loop({&dst, &src});
  if (loop.rank == 1 && loop.is_dense(0) && loop.is_dense(1)) {
    return on.stream().copy_bytes(loop.data[0], loop.data[1], dst.bytes());
  }
  if (const auto plan = plan_tiles(loop)) return copy_tiles(on, *plan);
  loop.widen_elements(16);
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
