#pragma once

#include "doppio/op/schema.h"

namespace doppio::ops {

/// The padding around a plane.
struct Sides {
  int64_t top = 0, left = 0, bottom = 0, right = 0;

  void describe(Schema& s) {
    int64_t all = 0;
    std::vector<int64_t> each;
    s.attribute("pad", all, "the padding of every side")
        .attribute("pads", each, "or of the top, left, bottom and right");
    require(each.empty() || each.size() == 4, "pads needs 4 values");
    each.resize(4, all);
    s.attribute("pad_t", top = each[0], "or of one").attribute("pad_l", left = each[1], "likewise");
    s.attribute("pad_b", bottom = each[2], "likewise").attribute("pad_r", right = each[3], "likewise");
    for (const int64_t side : {top, left, bottom, right})
      require(std::in_range<int32_t>(side), "a padding of {} is too large", side);
  }

  /// The height and width of an image whose channels are axis 1, with the padding added `times` times.
  Dims resized(const View& image, int times) const {
    require(image.rank() == 4, "the input must have a batch axis, a channel axis and two of space");
    const Dims size{image.size(2) + times * (top + bottom), image.size(3) + times * (left + right)};
    require(size[0] >= 0 && size[1] >= 0, "the padding leaves a size of {}", size);
    return size;
  }
};

}  // namespace doppio::ops
