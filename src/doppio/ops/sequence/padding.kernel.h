#pragma once

#include "doppio/kernels/fault.h"
#include "doppio/kernels/view.h"

namespace doppio::ops {

/// How a matrix's rows form segments, and how many rows pad each.
struct PaddedSegments {
  View lengths;
  View offsets;  ///< scratch: int64, one longer than `lengths`
  int64_t rows;
  int64_t before;
  int64_t after;
  bool is_padded;  ///< whether the lengths count the padding
  kernels::Fault* fault;

  /// Sets the offsets, and reports lengths that are too short or do not add up.
  template <class B>
  void operator()(B on) const;
};

/// Copies each segment of x to y, adding its padding or leaving it out. A pad with no memory is zeros.
struct RepadKernel {
  View y;
  View x;
  View start_pad;
  View end_pad;
  PaddedSegments segments;

  template <class B>
  void operator()(B on) const;
};

/// Copies `count` padding rows of each segment to y: those before it, then those after it, from row `first` of these.
struct GatherPadsKernel {
  View y;
  View x;
  int64_t first;
  int64_t count;
  PaddedSegments segments;

  template <class B>
  void operator()(B on) const;
};

struct AddToLengths {
  View y;
  View lengths;
  int64_t amount;

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::ops
