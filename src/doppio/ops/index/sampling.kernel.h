#pragma once

#include "doppio/kernels/view.h"

namespace doppio::ops {

/// Which rows have a positive label, as one bit each, with the count of such rows before each group of 64.
struct Selection {
  static constexpr int64_t kGroup = 64;

  View labels;
  View masks;    ///< int64, one per group
  View counts;   ///< int32, one per group
  View offsets;  ///< int64, one longer; the last is the total

  template <class B>
  void operator()(B on) const;
};

/// Between all rows and the selected ones, both contiguous matrices. Rows past the end of `selected` count as zeros.
struct SampleKernel {
  enum Direction : uint8_t { Pick, Spread };

  Direction direction;
  View all;
  View selected;
  Selection selection;

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::ops
