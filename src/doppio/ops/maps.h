// For kernels that read or write all the channels of single pixels.
#pragma once

#include <algorithm>
#include <span>
#include <utility>
#include "doppio/base/integers.h"
#include "doppio/kernels/launch.h"
#include "doppio/kernels/view.h"
#include "doppio/kernels/words.h"

namespace doppio::ops {

/// A view of (image, channel, y, x) with any strides.
template <class T>
struct Maps {
  Maps() = default;
  explicit Maps(const View& view)
      : data(view.raw<T>()),
        images(view.size(0)),
        height(view.size(2)),
        width(view.size(3)),
        image_stride(view.strides()[0]),
        channel_stride(view.strides()[1]),
        y_stride(view.strides()[2]),
        x_stride(view.strides()[3]) {}

  DOPPIO_HD T* at(int64_t image, int64_t channel, int64_t y, int64_t x) const {
    return data + image * image_stride + channel * channel_stride + y * y_stride + x * x_stride;
  }

  T* data;
  int64_t images, height, width;
  int64_t image_stride, channel_stride, y_stride, x_stride;
};

/// Neighbouring channels. A GPU moves them in one instruction, for which they must be aligned.
#ifdef __CUDACC__
template <class T, int Lanes>
using Channels = kernels::Packet<T, Lanes>;
#else
template <class T, int Lanes>
struct Channels {
  T lanes[Lanes];
};
#endif

/// Calls `body.operator()<Lanes>()` with as many channels as the backend should take at once from these maps.
template <class B, class T, int CpuLanes = 32, class Body>
void dispatch_lanes(std::span<const View> maps, const Body& body) {
  constexpr bool kOnGpu = std::is_same_v<B, kernels::Cuda>;
  constexpr int kLanes = kOnGpu ? 16 / sizeof(T) : CpuLanes;
  const bool suit = std::ranges::all_of(maps, [](const View& view) {
    const Dims& strides = view.strides();
    const bool aligned = address_of(view.raw()) % 16 == 0 && (strides[0] | strides[2] | strides[3]) % kLanes == 0;
    return strides[1] == 1 && view.size(1) % kLanes == 0 && (aligned || !kOnGpu);
  });
  suit ? body.template operator()<kLanes>() : body.template operator()<1>();
}

/// Divides `index` by `size`, and returns the remainder.
DOPPIO_HD inline int64_t take_digit(int64_t& index, int64_t size) {
  // Most processors divide 32-bit numbers several times faster.
  const int64_t rest =
      (index | size) >> 32 == 0 ? static_cast<uint32_t>(index) / static_cast<uint32_t>(size) : index / size;
  return std::exchange(index, rest) - rest * size;
}

/// An item of a kernel that makes `Lanes` channels of one pixel of the result.
struct MapItem {
  /// The items go through the memory of the result in order.
  template <class T>
  DOPPIO_HD MapItem(int64_t item, const Maps<T>& out, int64_t channels, int lanes) {
    const auto take = [&](int64_t size) { return take_digit(item, size); };
    if (out.channel_stride == 1) channel = take(channels / lanes) * lanes;
    x = take(out.width);
    y = take(out.height);
    if (out.channel_stride != 1) channel = take(channels);
    image = item;
  }

  int64_t image, channel = 0, y, x;
};

}  // namespace doppio::ops
