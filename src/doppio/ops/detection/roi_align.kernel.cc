#include "doppio/ops/detection/roi_align.kernel.h"

#include "doppio/device/scratch.h"
#include "doppio/kernels/primitives.h"
#include "doppio/ops/channel_sums.h"
#include "doppio/ops/maps.h"

namespace doppio::ops {
using namespace kernels;
namespace {

constexpr size_t kMostLevels = RoIAlignKernel::kMostLevels;

struct alignas(8) Tap {
  int32_t index;
  float weight;
};

/// The two pixels around a position on one axis. Positions more than a pixel outside the map weigh nothing.
struct Neighbours {
  DOPPIO_HD Neighbours(float position, int64_t size) {
    const auto last = static_cast<float>(size - 1);
    if (!(position >= -1 && position <= last + 1) || size == 0) return;
    position = at_most(at_least(position, 0), last);
    const auto low = static_cast<int32_t>(position);
    const float share = position - static_cast<float>(low);
    taps[0] = {low, 1 - share};
    taps[1] = {low + 1, share};
  }
  Tap taps[2] = {};
};

/// Where the samples of a region lie along one of its axes, in pixels of the map.
struct Sampling {
  float start, bin;
  int32_t samples;

  DOPPIO_HD float position(int64_t index, int32_t sample) const {
    return start + static_cast<float>(index) * bin +
           (static_cast<float>(sample) + 0.5F) * bin / static_cast<float>(samples);
  }
};

/// The taps of one bin.
struct alignas(8) Span {
  int32_t begin, end;
};

struct Placed {
  int32_t image;  ///< -1 if there is nothing to pool
  int32_t level;
  Sampling axes[2];
  /// For a rotated region, whose samples count from its centre.
  Point centre;
  float cosine, sine;
};

/// The pixels under an upright region's bins are separable, so each axis has a table of distinct pixels and their total
/// weights. That needs about a quarter of the reads that the samples would.
struct Tables {
  Placed* regions;
  Span* spans;  ///< (region, axis, bin)
  Tap* taps;    ///< (region, axis, room)
  int64_t bins, room;

  DOPPIO_HD Span* spans_of(int64_t region, int axis) const { return spans + (2 * region + axis) * bins; }
  DOPPIO_HD Tap* taps_of(int64_t region, int axis) const { return taps + (2 * region + axis) * room; }

  /// Calls `visit(y, x, weight)` for the pixels of one bin.
  template <bool Rotated, class Visit>
  DOPPIO_HD void for_each_tap(int64_t region, int64_t y, int64_t x, int64_t height, int64_t width,
                              const Visit& visit) const {
    if constexpr (Rotated) {
      const Placed placed = regions[region];
      const float share = 1 / (static_cast<float>(placed.axes[0].samples) * static_cast<float>(placed.axes[1].samples));
      for (int32_t i = 0; i < placed.axes[1].samples; ++i) {
        for (int32_t j = 0; j < placed.axes[0].samples; ++j) {
          const Point at =
              Turn(placed.cosine, placed.sine).outward({placed.axes[0].position(x, j), placed.axes[1].position(y, i)});
          const Neighbours rows(placed.centre.y + at.y, height);
          const Neighbours columns(placed.centre.x + at.x, width);
          for (const Tap row : rows.taps) {
            for (const Tap column : columns.taps) {
              if (row.weight > 0 && column.weight > 0)
                visit(row.index, column.index, share * row.weight * column.weight);
            }
          }
        }
      }
    } else {
      const Tap* const columns = taps_of(region, 0);
      const Tap* const rows = taps_of(region, 1);
      const auto [first, last] = spans_of(region, 0)[x];
      const auto [top, bottom] = spans_of(region, 1)[y];
      // A fixed number of columns at a time lets their reads overlap.
      constexpr int kAtOnce = 4;
      for (int32_t j = first; j < last; j += kAtOnce) {
        Tap some[kAtOnce];
        for (int k = 0; k < kAtOnce; ++k) some[k] = columns[std::min(j + k, last - 1)];
        for (int32_t i = top; i < bottom; ++i) {
          const Tap row = rows[i];
          for (int k = 0; k < kAtOnce; ++k) {
            if (j + k < last) visit(row.index, some[k].index, row.weight * some[k].weight);
          }
        }
      }
    }
  }
};

/// Takes one bin of one axis of one region.
struct PlaceRegion {
  Tables tables;
  Regions regions;
  Pyramid pyramid;
  struct {
    int64_t images, sizes[2];
    float scale;
  } levels[kMostLevels];
  int64_t bins[2], samples;
  bool several_levels, rotated, aligned;
  Fault* fault;

  DOPPIO_HD Placed place(int64_t row) const {
    Placed placed{-1};
    if (row >= regions.size()) return placed;
    placed.level = several_levels ? static_cast<int32_t>(pyramid.level_of(regions, row, fault)) : 0;
    const auto& level = levels[placed.level];
    const int64_t image = regions.image(row, level.images, fault);
    // A rotated region costs the square of its size, however little of it is on the map.
    const float largest = rotated ? static_cast<float>(4 * (level.sizes[0] + level.sizes[1]) + 1024) : 1e6F;
    const UprightBox box = regions.box<UprightBox>(row);
    const float shift = aligned ? 0.5F : 0;
    const Turn turn(rotated ? regions.box<RotatedBox>(row).v[4] : 0);
    bool valid = turn.sine == turn.sine;
    for (int axis = 0; axis < 2; ++axis) {
      const float first = box.v[axis] * level.scale - shift;
      const float given = rotated ? box.v[axis + 2] * level.scale : box.v[axis + 2] * level.scale - shift - first;
      const float size = aligned ? given : at_least(given, 1);
      valid = valid && first - first == 0 && given - given == 0 && size >= 0 && size <= largest;
      const float bin = size / static_cast<float>(bins[axis]);
      placed.axes[axis] = {rotated ? -size / 2 : first, bin,
                           samples > 0 ? static_cast<int32_t>(samples) : convert<int32_t>(std::ceil(bin))};
      (axis == 0 ? placed.centre.x : placed.centre.y) = first;
    }
    if (!valid) fault->report(Fault::Region, row);
    placed.image = valid ? static_cast<int32_t>(image) : -1;
    placed.cosine = turn.cosine;
    placed.sine = turn.sine;
    return placed;
  }

  DOPPIO_HD void operator()(int64_t item) const {
    const int64_t bin = item % tables.bins;
    const int64_t row = item / tables.bins / 2;
    const auto axis = static_cast<int>(item / tables.bins % 2);
    const Placed placed = place(row);
    if (axis == 0 && bin == 0) tables.regions[row] = placed;
    if (rotated || placed.image < 0 || bin >= bins[axis]) return;
    const Sampling sampling = axis == 0 ? placed.axes[0] : placed.axes[1];
    const int64_t size = levels[placed.level].sizes[axis];
    // A sample has two taps, and a bin shares at most two pixels with the next. Either bounds the earlier bins' taps.
    const auto pixel = convert<int64_t>(at_most(at_least(sampling.position(bin, 0), 0), static_cast<float>(size)));
    const auto begin =
        static_cast<int32_t>(tables.room == 2 * samples * tables.bins ? 2 * samples * bin : pixel + 3 * bin);
    Tap* const taps = tables.taps_of(row, axis);
    int32_t end = begin;
    // Positions only grow, so a pixel can come again only while it is one of the last two.
    Tap open[2] = {{-2, 0}, {-1, 0}};
    const auto close = [&] {
      if (open[0].weight > 0 && end < tables.room)
        taps[end++] = {open[0].index, open[0].weight / static_cast<float>(sampling.samples)};
      open[0] = open[1];
      open[1] = {open[0].index + 1, 0};
    };
    for (int32_t sample = 0; sample < sampling.samples; ++sample) {
      const Neighbours near(sampling.position(bin, sample), size);
      if (near.taps[0].weight == 0) continue;
      for (int i = 0; i < 2 && near.taps[0].index > open[0].index; ++i) close();
      for (int i = 0; i < 2; ++i) open[i] = {near.taps[i].index, open[i].weight + near.taps[i].weight};
    }
    close();
    close();
    tables.spans_of(row, axis)[bin] = {begin, end};
  }
};

/// All bins take one slice of the channels before any takes the next, so that what they read stays in the cache.
/// An item takes `Lanes` channels of each part of a slice, which share the work of finding the pixels.
template <class T, int Lanes, int Parts, bool Rotated>
struct PoolBin {
  Maps<T> pooled;
  Maps<const T> levels[kMostLevels];
  Tables tables;
  int64_t channels;

  static constexpr int64_t kPart = 4 * Lanes;

  DOPPIO_HD void operator()(int64_t index) const {
    MapItem item(index, pooled, Parts > 1 ? kPart : channels, Lanes);
    if constexpr (Parts > 1) {
      int64_t slice = item.image;
      item.image = take_digit(slice, pooled.images);
      item.channel += slice * Parts * kPart;
    }
    const Placed& placed = tables.regions[item.image];
    float sums[Parts][Lanes] = {};
    if (placed.image >= 0) {
      const Maps<const T> map = levels[placed.level];
      const T* const first = map.at(placed.image, item.channel, 0, 0);
      tables.for_each_tap<Rotated>(item.image, item.y, item.x, map.height, map.width,
                                   [&](int64_t y, int64_t x, float weight) {
                                     for (int part = 0; part < Parts; ++part) {
                                       const Channels<T, Lanes> pixel = *reinterpret_cast<const Channels<T, Lanes>*>(
                                           first + y * map.y_stride + x * map.x_stride + part * kPart);
                                       for (int lane = 0; lane < Lanes; ++lane)
                                         sums[part][lane] += weight * widen(pixel.lanes[lane]);
                                     }
                                   });
    }
    for (int part = 0; part < Parts; ++part) {
      Channels<T, Lanes> result;
      for (int lane = 0; lane < Lanes; ++lane) result.lanes[lane] = convert<T>(sums[part][lane]);
      *reinterpret_cast<Channels<T, Lanes>*>(pooled.at(item.image, item.channel, item.y, item.x) + part * kPart) =
          result;
    }
  }
};

/// For the CPU, which finds the pixels of a bin once for all its channels, however many there are.
template <class T, bool Rotated>
struct PoolChannels : PoolBin<T, 1, 1, Rotated> {
  template <class Team>
  void operator()(Team, int64_t region) const {
    const int64_t x = take_digit(region, this->pooled.width), y = take_digit(region, this->pooled.height);
    const Placed& placed = this->tables.regions[region];
    sum_pixels<T>(this->pooled.at(region, 0, y, x), nullptr, this->channels, [&](const auto& add) {
      if (placed.image < 0) return;
      const Maps<const T> map = this->levels[placed.level];
      this->tables.template for_each_tap<Rotated>(
          region, y, x, map.height, map.width, [&](int64_t row, int64_t column, float weight) {
            add(map.at(placed.image, 0, row, column), map.channel_stride, weight);
          });
    });
  }
};

/// Both views have their channels adjacent.
template <bool Rotated>
struct SpreadBin {
  Maps<const float> pooled;
  Maps<float> map;
  Tables tables;
  int64_t channels;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t bin) const {
    const int64_t region = bin / pooled.width / pooled.height;
    const int64_t y = bin / pooled.width % pooled.height;
    const int64_t x = bin % pooled.width;
    const int64_t image = tables.regions[region].image;
    if (image < 0) return;
    const float* const gradient = pooled.at(region, 0, y, x);
    tables.for_each_tap<Rotated>(region, y, x, map.height, map.width, [&](int64_t row, int64_t column, float weight) {
      float* const pixel = map.at(image, 0, row, column);
      team.each(channels, [&](int64_t c) { Team::add_shared(pixel[c], weight * gradient[c]); });
    });
  }
};

template <bool Rotated, class B>
void use_tables(B on, const RoIAlignKernel& kernel, const Tables& tables) {
  const View& pooled = kernel.pooled;
  const int64_t channels = pooled.size(1);
  if (kernel.direction == RoIAlignKernel::Direction::Spread) {
    return for_each_shared_row(
        on, pooled.count() / channels, channels,
        SpreadBin<Rotated>{Maps<const float>(pooled), Maps<float>(kernel.levels[0]), tables, channels});
  }
  std::vector<View> maps = kernel.levels;
  maps.push_back(pooled);
  dispatch(Types<float, Float16, BFloat16>{}, pooled.dtype(), [&]<class T>() {
    dispatch_lanes<B, T>(maps, [&]<int Lanes>() {
      const auto pool = [&]<int Parts>() {
        PoolBin<T, Lanes, Parts, Rotated> body{Maps<T>(pooled), {}, tables, channels};
        for (size_t i = 0; i < std::min(kernel.levels.size(), kMostLevels); ++i)
          body.levels[i] = Maps<const T>(kernel.levels[i]);
        if constexpr (std::is_same_v<B, Cpu> && Lanes == 1) {
          if (channels > 2)
            return for_each_row(on, pooled.count() / channels, 16 * channels, PoolChannels<T, Rotated>{body});
        }
        for_each(on, pooled.count() / Lanes / Parts, body, 16 * Lanes);
      };
      if constexpr (std::is_same_v<B, Cuda> && Lanes > 1) {
        if (channels % (4 * PoolBin<T, Lanes, 4, Rotated>::kPart) == 0) return pool.template operator()<4>();
      }
      pool.template operator()<1>();
    });
  });
}

}  // namespace

template <class B>
void RoIAlignKernel::operator()(B on) const {
  if (pooled.count() == 0) return;
  PlaceRegion place{{},      regions,           pyramid, {},      {pooled.size(3), pooled.size(2)},
                    samples, levels.size() > 1, rotated, aligned, fault};
  int64_t longest = 0;
  for (size_t i = 0; i < std::min(levels.size(), kMostLevels); ++i) {
    place.levels[i] = {levels[i].size(0), {levels[i].size(3), levels[i].size(2)}, scales[i]};
    longest = std::max({longest, levels[i].size(2), levels[i].size(3)});
  }
  const int64_t bins = std::max(pooled.size(2), pooled.size(3));
  const int64_t room = rotated ? 0 : std::min(longest + 3 * bins, samples > 0 ? 2 * samples * bins : INT64_MAX);
  const Scratch placed(on.stream(), regions.bound * int64_t{sizeof(Placed)});
  const Scratch spans(on.stream(), regions.bound * 2 * bins * int64_t{sizeof(Span)});
  const Scratch taps(on.stream(), regions.bound * 2 * room * int64_t{sizeof(Tap)});
  place.tables = {placed.data<Placed>(), spans.data<Span>(), taps.data<Tap>(), bins, room};
  for_each(on, 2 * regions.bound * bins, place, 32);
  rotated ? use_tables<true>(on, *this, place.tables) : use_tables<false>(on, *this, place.tables);
}
template void RoIAlignKernel::operator()(Backend) const;

}  // namespace doppio::ops
