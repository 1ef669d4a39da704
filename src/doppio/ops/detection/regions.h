#pragma once

#include <optional>
#include "doppio/base/convert.h"
#include "doppio/kernels/fault.h"
#include "doppio/kernels/view.h"
#include "doppio/ops/detection/boxes.h"

namespace doppio::ops {

/// Rows of a box, perhaps after the index of its image. Rows from `*count` on are padding.
struct Regions {
  /// `count` may be null.
  Regions(const View& rows, int64_t box_size, const int64_t* count)
      : data(rows.raw<float>()), bound(rows.size(0)), width(rows.size(1)), indexed(width > box_size), count(count) {}

  DOPPIO_HD int64_t size() const { return count != nullptr ? *count : bound; }
  template <class Box>
  DOPPIO_HD Box box(int64_t row) const {
    return load_box<Box>(data + row * width + (indexed ? 1 : 0));
  }
  /// -1 for padding, and for an index that is out of range, which is reported.
  DOPPIO_HD int64_t image(int64_t row, int64_t images, kernels::Fault* fault) const {
    if (row >= size()) return -1;
    const float given = indexed ? data[row * width] : 0;
    const int64_t index = given == given ? convert<int64_t>(given) : -1;
    return fault->check_index(index, images) ? index : -1;
  }

  const float* data;
  int64_t bound, width;
  bool indexed;
  const int64_t* count;
};

/// Which level of a feature pyramid a region is pooled from (Lin et al. 2017, equation 1).
struct Pyramid {
  int64_t lowest = 2, highest = 5;
  int64_t canonical_level = 4, canonical_size = 224;
  float one = 1;

  /// Counted from the lowest. A negative or NaN area is reported.
  DOPPIO_HD int64_t level_of(const Regions& regions, int64_t row, kernels::Fault* fault) const {
    const float area = regions.width == 1 + RotatedBox::kSize ? regions.box<RotatedBox>(row).area(one)
                                                              : regions.box<UprightBox>(row).area(one);
    if (!(area >= 0)) return fault->report(kernels::Fault::Region, row), 0;
    const float level = std::floor(static_cast<float>(canonical_level) +
                                   std::log2(std::sqrt(area) / static_cast<float>(canonical_size) + 1e-6F));
    return static_cast<int64_t>(at_most(at_least(level, static_cast<float>(lowest)), static_cast<float>(highest))) -
           lowest;
  }
};

}  // namespace doppio::ops
