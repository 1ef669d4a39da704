#pragma once

#include "doppio/ops/detection/counted.h"

namespace doppio::ops {

/// What the operators that pool regions into bins share. Their results have the channels innermost.
struct RegionPooling {
  ImageOrder order;
  float spatial_scale = 1;
  int64_t height = 1;
  int64_t width = 1;

  void describe_bins(Schema& s) {
    order.describe(s);
    s.attribute("spatial_scale", spatial_scale, "the size of the map over that of the image, in which the regions are");
    s.attribute("pooled_h", height, "the rows of bins").at_least(1);
    s.attribute("pooled_w", width, "the columns of bins").at_least(1);
    require(spatial_scale > 0, "spatial_scale must be positive, got {}", spatial_scale);
  }

  Dims layout() const { return order.channels_last() ? Dims() : dnn::channels_last(4); }

  TensorType pooled_type(const View& input, const View& regions, int64_t box_size) const {
    require(input.rank() == 4, "the map must have a batch axis, a channel axis and two of space");
    require_regions(regions, box_size);
    const View x = order.channels_second(input);
    require(std::max({x.size(0), x.size(2) * x.size(3), height, width}) <= INT32_MAX / 4,
            "the map or the number of bins is too large");
    return {x.dtype(), order.shape(regions.size(0), x.size(1), {height, width}), layout()};
  }

  TensorType gradient_type(const View& x, const TensorType& pooled, const View& dy) const {
    require(dy.shape() == pooled.shape, "dY must be {}", pooled.shape);
    return {x.dtype(), x.shape(), layout()};
  }

  /// These give the axes (image, channel, y, x).
  View with_channels_adjacent(Context& ctx, const Tensor& maps) const {
    const Tensor x = order.channels_second(maps);
    return x.strides()[1] == 1 ? x : ctx.in_order(x, dnn::channels_last(4));
  }
  /// The same, unless there are so few bins that transposing the map would cost more than it saves.
  View readable(Context& ctx, const Tensor& maps, const View& pooled, int64_t reads_per_bin = 64) const {
    return pooled.count() < maps.count() / reads_per_bin ? order.channels_second<View>(maps)
                                                         : with_channels_adjacent(ctx, maps);
  }
};

}  // namespace doppio::ops
