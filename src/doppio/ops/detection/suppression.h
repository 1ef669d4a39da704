// Non-maximum suppression, on many lists of boxes at once.
#pragma once

#include "doppio/kernels/ranking.h"
#include "doppio/ops/detection/boxes.h"

namespace doppio::ops {

struct Suppression {
  /// (lists, most kept). Each row gets the ranks that are kept, in their order, and then zeros.
  kernels::Rank* kept;
  /// (lists, length), descending except for zeros. A rank's index is a row of `boxes`.
  kernels::Rank* candidates;
  int64_t lists, length, most_kept;
  /// List l has its boxes at column l % classes * class_pitch.
  const float* boxes;
  int64_t row_pitch, classes, class_pitch;
  bool rotated;
  float one, threshold;

  DOPPIO_HD const float* boxes_of(int64_t list) const { return boxes + list % classes * class_pitch; }
  template <class Box>
  DOPPIO_HD Box box(const float* of_list, kernels::Rank rank) const {
    return load_box<Box>(of_list + kernels::index_of(rank) * row_pitch);
  }
  /// As in Caffe2, two boxes that have no area count as overlapping.
  template <class Box>
  DOPPIO_HD bool suppresses(const Box& better, const Box& worse) const {
    return !(overlap(better, worse, one) <= threshold);
  }
};

void suppress(kernels::Cpu on, const Suppression& problem);
void suppress(kernels::Cuda on, const Suppression& problem);

}  // namespace doppio::ops
