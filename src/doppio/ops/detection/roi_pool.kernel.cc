#include "doppio/ops/detection/roi_pool.kernel.h"

#include "doppio/kernels/primitives.h"
#include "doppio/ops/maps.h"

namespace doppio::ops {
using namespace kernels;
namespace {

/// The whole pixels under one bin of a region. A bad region is reported, and has none.
struct Bin {
  /// RoIPool rounds a region to the map's pixels, and PSRoIPool to the image's.
  enum Rounding : uint8_t { InMap, InImage };

  template <class T, class U>
  DOPPIO_HD Bin(const RegionBins& bins, Rounding rounding, int64_t row, int64_t y, int64_t x, const Maps<T>& pooled,
                const Maps<U>& map)
      : image(bins.regions.image(row, map.images, bins.fault)) {
    if (image < 0) return;
    const UprightBox box = bins.regions.box<UprightBox>(row);
    for (int axis = 0; axis < 2; ++axis) {
      const bool in_map = rounding == InMap;
      const float first = in_map ? std::round(box.v[axis] * bins.scale) : std::round(box.v[axis]) * bins.scale;
      const float past =
          in_map ? std::round(box.v[axis + 2] * bins.scale) + 1 : (std::round(box.v[axis + 2]) + 1) * bins.scale;
      if ((past - first) * 0 != 0) bins.fault->report(Fault::Region, row);
      const float size =
          at_least(past - first, in_map ? 1 : 0.1F) / static_cast<float>(axis == 0 ? pooled.width : pooled.height);
      const auto index = static_cast<float>(axis == 0 ? x : y);
      const float shift = in_map ? 0 : first;
      const auto inside = [&](float position) {
        return std::clamp<int64_t>(convert<int32_t>(position + (first - shift)), 0, axis == 0 ? map.width : map.height);
      };
      begin[axis] = inside(std::floor(index * size + shift));
      end[axis] = std::max(inside(std::ceil((index + 1) * size + shift)), begin[axis]);
    }
  }

  DOPPIO_HD int64_t area() const { return (end[0] - begin[0]) * (end[1] - begin[1]); }
  template <class Visit>
  DOPPIO_HD void for_each_pixel(const Visit& visit) const {
    for (int64_t y = begin[1]; y < end[1]; ++y) {
      for (int64_t x = begin[0]; x < end[0]; ++x) visit(y, x);
    }
  }

  int64_t image;
  int64_t begin[2] = {}, end[2] = {};
};

template <int Lanes>
struct LargestOfBin : RegionBins {
  Maps<float> y;
  int32_t* argmax;
  Maps<const float> x;
  int64_t channels;

  DOPPIO_HD void operator()(int64_t index) const { pool(MapItem(index, y, channels, Lanes)); }
  DOPPIO_HD void pool(const MapItem& item) const {
    const Bin bin(*this, Bin::InMap, item.image, item.y, item.x, y, x);
    float largest[Lanes];
    int32_t where[Lanes];
    for (int lane = 0; lane < Lanes; ++lane)
      largest[lane] = bin.area() == 0 ? 0 : std::numeric_limits<float>::lowest(), where[lane] = -1;
    bin.for_each_pixel([&](int64_t row, int64_t column) {
      const auto pixel = *reinterpret_cast<const Channels<float, Lanes>*>(x.at(bin.image, item.channel, row, column));
      const auto place = static_cast<int32_t>(row * x.width + column);
      for (int lane = 0; lane < Lanes; ++lane) {
        where[lane] = pixel.lanes[lane] > largest[lane] ? place : where[lane];
        largest[lane] = Larger{}(largest[lane], pixel.lanes[lane]);
      }
    });
    float* const out = y.at(item.image, item.channel, item.y, item.x);
    for (int lane = 0; lane < Lanes; ++lane) out[lane] = largest[lane];
    for (int lane = 0; lane < Lanes && argmax != nullptr; ++lane) argmax[out - y.data + lane] = where[lane];
  }
};

/// For the CPU, and `Lanes` or more adjacent channels. The last block of them overlaps the one before.
template <int Lanes>
struct LargestInBlocks : LargestOfBin<Lanes> {
  void operator()(int64_t bin) const {
    MapItem item(bin * this->channels, this->y, this->channels, 1);
    for (int64_t first = 0; first < this->channels; first += Lanes) {
      item.channel = std::min(first, this->channels - Lanes);
      this->pool(item);
    }
  }
};

struct ReturnToLargest : RegionBins {
  Maps<float> dx;
  Maps<const int32_t> argmax;
  Maps<const float> dy;
  int64_t channels;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t bin) const {
    const int64_t row = bin / dy.width / dy.height;
    const int64_t y = bin / dy.width % dy.height;
    const int64_t x = bin % dy.width;
    const int64_t image = regions.image(row, dx.images, fault);
    team.each(image < 0 ? 0 : channels, [&](int64_t c) {
      const int32_t place = *argmax.at(row, c, y, x);
      if (place == -1 || !fault->check_index(place, dx.height * dx.width)) return;
      Team::add_shared(*dx.at(image, c, place / dx.width, place % dx.width), *dy.at(row, c, y, x));
    });
  }
};

/// Each bin has channels of its own.
template <class T>
DOPPIO_HD int64_t sensitive_channel(const Maps<T>& pooled, int64_t channel, int64_t y, int64_t x) {
  return (channel * pooled.height + y) * pooled.width + x;
}

struct MeanOfBin : RegionBins {
  Maps<float> y;
  int32_t* sources;
  Maps<const float> x;
  int64_t channels;

  DOPPIO_HD void operator()(int64_t index) const {
    const MapItem item(index, y, channels, 1);
    const Bin bin(*this, Bin::InImage, item.image, item.y, item.x, y, x);
    const int64_t source = sensitive_channel(y, item.channel, item.y, item.x);
    float sum = 0;
    bin.for_each_pixel([&](int64_t row, int64_t column) { sum += *x.at(bin.image, source, row, column); });
    float* const out = y.at(item.image, item.channel, item.y, item.x);
    *out = bin.area() == 0 ? 0 : sum / static_cast<float>(bin.area());
    if (sources != nullptr) sources[out - y.data] = static_cast<int32_t>(source);
  }
};

struct ShareAmongBin : RegionBins {
  Maps<float> dx;
  Maps<const float> dy;
  int64_t channels;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t index) const {
    const int64_t row = index / dy.width / dy.height;
    const int64_t y = index / dy.width % dy.height;
    const int64_t x = index % dy.width;
    const Bin bin(*this, Bin::InImage, row, y, x, dy, dx);
    team.each(channels, [&](int64_t c) {
      const float share = *dy.at(row, c, y, x) / static_cast<float>(bin.area());
      bin.for_each_pixel([&](int64_t h, int64_t w) {
        Team::add_shared(*dx.at(bin.image, sensitive_channel(dy, c, y, x), h, w), share);
      });
    });
  }
};

int64_t bins_of(const View& pooled) { return pooled.size(0) * pooled.size(2) * pooled.size(3); }

}  // namespace

template <class B>
void RoIPoolKernel::operator()(B on) const {
  const int64_t channels = y.size(1);
  const auto largest = [&]<int Lanes>() {
    return LargestOfBin<Lanes>{*this, Maps<float>(y), argmax ? argmax->raw<int32_t>() : nullptr, Maps<const float>(x),
                               channels};
  };
  if constexpr (std::is_same_v<B, Cpu>) {
    const auto in_blocks = [&]<int Lanes>() {
      for_each(on, bins_of(y), LargestInBlocks<Lanes>{largest.template operator()<Lanes>()}, 16 * channels);
    };
    if (channels >= 2 && y.strides()[1] == 1 && x.strides()[1] == 1) {
      return channels >= 32  ? in_blocks.template operator()<32>()
             : channels >= 8 ? in_blocks.template operator()<8>()
                             : in_blocks.template operator()<2>();
    }
  }
  dispatch_lanes<B, float, 1>(std::array{y, x}, [&]<int Lanes>() {
    for_each(on, y.count() / Lanes, largest.template operator()<Lanes>(), 16 * Lanes);
  });
}
template void RoIPoolKernel::operator()(Backend) const;

template <class B>
void RoIPoolGradientKernel::operator()(B on) const {
  for_each_shared_row(
      on, bins_of(dy), dy.size(1),
      ReturnToLargest{*this, Maps<float>(dx), Maps<const int32_t>(argmax), Maps<const float>(dy), dy.size(1)});
}
template void RoIPoolGradientKernel::operator()(Backend) const;

template <class B>
void PSRoIPoolKernel::operator()(B on) const {
  for_each(
      on, y.count(),
      MeanOfBin{*this, Maps<float>(y), channels ? channels->raw<int32_t>() : nullptr, Maps<const float>(x), y.size(1)},
      16);
}
template void PSRoIPoolKernel::operator()(Backend) const;

template <class B>
void PSRoIPoolGradientKernel::operator()(B on) const {
  for_each_shared_row(on, bins_of(dy), dy.size(1),
                      ShareAmongBin{*this, Maps<float>(dx), Maps<const float>(dy), dy.size(1)});
}
template void PSRoIPoolGradientKernel::operator()(Backend) const;

}  // namespace doppio::ops
