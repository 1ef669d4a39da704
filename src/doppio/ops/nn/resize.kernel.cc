#include "doppio/ops/nn/resize.kernel.h"

#include "doppio/kernels/primitives.h"
#include "doppio/ops/channel_sums.h"
#include "doppio/ops/maps.h"

namespace doppio::ops {
using namespace kernels;
namespace {

using Stored = Types<float, Float16, BFloat16>;

template <class T, int Lanes>
struct Resize {
  using Pixel = Channels<T, Lanes>;
  Maps<T> out;
  Maps<const T> in;
  int64_t channels;
  ResizeKernel::Method method;
  float y_scale, x_scale;

  DOPPIO_HD static int32_t source(int64_t at, float scale, int64_t size) {
    return std::min(static_cast<int32_t>(static_cast<float>(static_cast<int32_t>(at)) / scale),
                    static_cast<int32_t>(size - 1));
  }

  DOPPIO_HD Pixel nearest(const MapItem& item) const {
    return *reinterpret_cast<const Pixel*>(
        in.at(item.image, item.channel, source(item.y, y_scale, in.height), source(item.x, x_scale, in.width)));
  }

  /// The pixels on each side of a place, and the share of the second. The corner pixels of the two maps coincide, and
  /// the scales are the steps between pixels.
  struct Between {
    int32_t first, second;
    float share;

    DOPPIO_HD Between(int64_t at, float scale, int64_t size) {
      const float place = scale * static_cast<float>(static_cast<int32_t>(at));
      const auto last = static_cast<int32_t>(size - 1);
      first = std::min(static_cast<int32_t>(place), last), second = std::min(first + 1, last);
      share = place - static_cast<float>(first);
    }
    DOPPIO_HD float mix(float a, float b) const { return (1 - share) * a + share * b; }
  };

  DOPPIO_HD Pixel bilinear(const MapItem& item) const {
    const Between y(item.y, y_scale, in.height), x(item.x, x_scale, in.width);
    const auto corner = [&](int32_t row, int32_t column) {
      return *reinterpret_cast<const Pixel*>(in.at(item.image, item.channel, row, column));
    };
    const Pixel corners[] = {corner(y.first, x.first), corner(y.first, x.second), corner(y.second, x.first),
                             corner(y.second, x.second)};
    Pixel result;
    for (int lane = 0; lane < Lanes; ++lane) {
      const auto row = [&](int left) {
        return x.mix(widen(corners[left].lanes[lane]), widen(corners[left + 1].lanes[lane]));
      };
      result.lanes[lane] = convert<T>(y.mix(row(0), row(2)));
    }
    return result;
  }

  DOPPIO_HD void operator()(int64_t index) const {
    const MapItem item(index, out, channels, Lanes);
    *reinterpret_cast<Pixel*>(out.at(item.image, item.channel, item.y, item.x)) =
        method == ResizeKernel::Method::Nearest ? nearest(item) : bilinear(item);
  }

  /// For a result that has its channels in planes.
  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t row) const {
    const MapItem first(row * out.width, out, channels, Lanes);
    const auto fill = [&](const auto& pixel_of) {
      team.each(out.width, [&](int64_t x) {
        MapItem item = first;
        item.x = x;
        *out.at(item.image, item.channel, item.y, x) = pixel_of(item).lanes[0];
      });
    };
    if (method == ResizeKernel::Method::Nearest) return fill([&](const MapItem& item) { return nearest(item); });
    fill([&](const MapItem& item) { return bilinear(item); });
  }
};

[[maybe_unused]] constexpr int64_t kBand = 16;

/// The CPU takes a band of rows, of one plane or with all their channels, and copies a row that repeats.
template <class T>
struct ResizeBand : Resize<T, 1> {
  template <class Team>
  void operator()(Team team, int64_t band) const {
    const Maps<T> out = this->out;
    const Maps<const T> in = this->in;
    const bool planar = out.channel_stride != 1, nearest = this->method == ResizeKernel::Method::Nearest;
    const int64_t top = take_digit(band, ceil_div(out.height, kBand)) * kBand;
    const int64_t depth = planar ? 1 : this->channels, row_size = out.width * depth;
    const auto source_of = [&](int64_t y) { return this->source(y, this->y_scale, in.height); };
    MapItem item((band * out.height + top) * row_size, out, this->channels, 1);
    const int64_t end = std::min(top + kBand, out.height);
    if (planar && !nearest && in.x_stride == 1 && out.x_stride == 1) return blend_rows(team, item, end);
    for (; item.y < end; ++item.y) {
      T* const row = out.at(item.image, item.channel, item.y, 0);
      if (nearest && item.y > top && out.x_stride == depth && source_of(item.y) == source_of(item.y - 1)) {
        team.copy(row, row - out.y_stride, row_size);
      } else if (!planar && in.channel_stride == 1) {
        fill_pixels(team, item);
      } else if (!planar) {
        team.each(row_size, [&](int64_t i) { Resize<T, 1>::operator()((band * out.height + item.y) * row_size + i); });
      } else if (nearest && this->x_scale == 2 && in.x_stride == 1 && out.x_stride == 1) {
        const T* const from = in.at(item.image, item.channel, source_of(item.y), 0);
        team.each(in.width, [&](int64_t x) { row[2 * x] = row[2 * x + 1] = from[x]; });
      } else {
        Resize<T, 1>::operator()(team, band * out.height + item.y);
      }
    }
  }

  /// Widens each row of the source once, for all the rows that lie next to it.
  template <class Team>
  void blend_rows(Team team, MapItem item, int64_t end) const {
    using Between = Resize<T, 1>::Between;
    constexpr int64_t kColumns = 512;
    const Resize<T, 1> known = *this;
    for (int64_t left = 0; left < known.out.width; left += kColumns) {
      const int64_t count = std::min(kColumns, known.out.width - left);
      float widened[2][kColumns];
      int32_t held[2] = {-1, -1};
      const auto source_row = [&](int32_t row) {
        float* const to = widened[row % 2];
        if (std::exchange(held[row % 2], row) == row) return to;
        const T* const from = known.in.at(item.image, item.channel, row, 0);
        team.each(count, [&](int64_t j) {
          const Between x(left + j, known.x_scale, known.in.width);
          to[j] = x.mix(widen(from[x.first]), widen(from[x.second]));
        });
        return to;
      };
      for (int64_t row = item.y; row < end; ++row) {
        const Between y(row, known.y_scale, known.in.height);
        const float *const above = source_row(y.first), *const below = source_row(y.second);
        T* const to = known.out.at(item.image, item.channel, row, left);
        team.each(count, [&](int64_t j) { to[j] = convert<T>(y.mix(above[j], below[j])); });
      }
    }
  }

  template <class Team>
  void fill_pixels(Team team, MapItem item) const {
    Resize<T, 1> known = *this;
    const auto fill = [&](const auto& pixel_of) {
      for (item.x = 0; item.x < known.out.width; ++item.x) {
        T* const pixel = known.out.at(item.image, 0, item.y, item.x);
        team.each(known.channels, [&](int64_t channel) {
          MapItem own = item;
          own.channel = channel;
          pixel[channel] = pixel_of(own).lanes[0];
        });
      }
    };
    known.in.channel_stride = 1;  // so that the compiler knows it
    known.method == ResizeKernel::Method::Nearest ? fill([&](const MapItem& at) { return known.nearest(at); })
                                                  : fill([&](const MapItem& at) { return known.bilinear(at); });
  }
};

template <class T, int Lanes>
struct AddPatches {
  using Pixel = Channels<T, Lanes>;
  Maps<T> out;
  const T *patches, *bias;
  int64_t channels, group_size;
  struct {
    int32_t size, taps, stride, pad;
  } axes[2];
  int64_t group_stride;

  /// Calls `visit` with the item's first channel in each patch that reaches its pixel.
  template <class Visit>
  DOPPIO_HD void for_each_part(const MapItem& item, const T* first, const Visit& visit) const {
    const auto for_each_source = [](const auto& axis, int64_t position, const auto& take) {
      const auto reached = static_cast<int32_t>(position) + axis.pad;
      int32_t source = std::min(reached / axis.stride, axis.size - 1);
      for (; source >= 0 && reached - source * axis.stride < axis.taps; --source)
        take(source, reached - source * axis.stride);
    };
    for_each_source(axes[0], item.y, [&](int64_t y, int64_t tap_y) {
      for_each_source(axes[1], item.x, [&](int64_t x, int64_t tap_x) {
        const int64_t pixel = (item.image * axes[0].size + y) * axes[1].size + x;
        visit(first + ((pixel * axes[0].taps + tap_y) * axes[1].taps + tap_x) * group_size);
      });
    });
  }

  DOPPIO_HD void operator()(int64_t index) const {
    const MapItem item(index, out, channels, Lanes);
    const int64_t group = channels == group_size ? 0 : item.channel / group_size;
    const T* const first = patches + group * group_stride + (item.channel - group * group_size);
    float sums[Lanes] = {};
    for (int lane = 0; lane < Lanes && bias != nullptr; ++lane) sums[lane] = widen(bias[item.channel + lane]);
    for_each_part(item, first, [&](const T* values) {
      const auto part = *reinterpret_cast<const Pixel*>(values);
      for (int lane = 0; lane < Lanes; ++lane) sums[lane] += widen(part.lanes[lane]);
    });
    Pixel result;
    for (int lane = 0; lane < Lanes; ++lane) result.lanes[lane] = convert<T>(sums[lane]);
    *reinterpret_cast<Pixel*>(out.at(item.image, item.channel, item.y, item.x)) = result;
  }
};

/// For the CPU, which finds the parts of a pixel once for a whole group of adjacent channels.
template <class T>
struct AddPatchesOfRow : AddPatches<T, 1> {
  template <class Team>
  void operator()(Team, int64_t row) const {
    MapItem item(row * this->out.width * this->channels, this->out, this->channels, 1);
    for (int64_t group = 0, channel = 0; channel < this->channels; ++group, channel += this->group_size) {
      const T* const biases = this->bias != nullptr ? this->bias + channel : nullptr;
      for (item.x = 0; item.x < this->out.width; ++item.x) {
        sum_pixels(this->out.at(item.image, channel, item.y, item.x), biases, this->group_size, [&](const auto& add) {
          this->for_each_part(item, this->patches + group * this->group_stride,
                              [&](const T* part) { add(part, 1, 1); });
        });
      }
    }
  }
};

}  // namespace

template <class B>
void ResizeKernel::operator()(B on) const {
  if (y.count() == 0) return;
  dispatch(Stored{}, y.dtype(), [&]<class T>() {
    dispatch_lanes<B, T, 1>(std::array{y, x}, [&]<int Lanes>() {
      const Resize<T, Lanes> body{Maps<T>(y), Maps<const T>(x), y.size(1), method, y_scale, x_scale};
      if constexpr (std::is_same_v<B, Cpu>) {
        const int64_t planes = y.size(0) * (y.strides()[1] == 1 ? 1 : y.size(1));
        const int64_t bands = planes * ceil_div(y.size(2), kBand);
        for_each_row(on, bands, y.count() / bands, ResizeBand<T>{body});
      } else {
        if constexpr (Lanes == 1) {
          if (y.strides()[1] != 1) return for_each_row(on, y.count() / y.size(3), y.size(3), body);
        }
        for_each(on, y.count() / Lanes, body, Lanes);
      }
    });
  });
}
template void ResizeKernel::operator()(Backend) const;

template <class B>
void OverlapKernel::operator()(B on) const {
  const auto axis = [&](int i) {
    return std::array{static_cast<int32_t>(patches.size(2 + i)), static_cast<int32_t>(patches.size(4 + i)),
                      static_cast<int32_t>(strides[i]), static_cast<int32_t>(pads[i])};
  };
  const View one_group = y.slice(1, 0, patches.size(6));
  dispatch(Stored{}, y.dtype(), [&]<class T>() {
    dispatch_lanes<B, T>(std::array{y, one_group}, [&]<int Lanes>() {
      const auto down = axis(0);
      const auto across = axis(1);
      const AddPatches<T, Lanes> body{
          Maps<T>(y),
          patches.raw<T>(),
          bias ? bias->raw<T>() : nullptr,
          y.size(1),
          patches.size(6),
          {{down[0], down[1], down[2], down[3]}, {across[0], across[1], across[2], across[3]}},
          patches.strides()[0]};
      if constexpr (std::is_same_v<B, Cpu> && Lanes == 1) {
        const int64_t rows = y.size(0) * y.size(2);
        if (y.strides()[1] == 1 && patches.size(6) > 1)
          return for_each_row(on, rows, y.count() / rows, AddPatchesOfRow<T>{body});
      }
      for_each(on, y.count() / Lanes, body, Lanes);
    });
  });
}
template void OverlapKernel::operator()(Backend) const;

}  // namespace doppio::ops
