#pragma once

#include <vector>

#include "doppio/kernels/fault.h"
#include "doppio/kernels/view.h"

namespace doppio::ops {

/// Row s of the matrix `y` is the sum of the rows of `data` that segment s of `indices` names.
/// The rows of `y` may have gaps between them, and the rest is contiguous.
struct Lookup {
  View y;
  View data;
  View indices;
  View lengths;
};

/// Lookups whose results have one shape, and whose data have one dtype.
struct SparseLengthsSumKernel {
  static constexpr size_t kMostLookups = 32;
  std::vector<Lookup> lookups;
  View lengths;  ///< scratch, if there are several lookups: int64, for all their lengths
  View offsets;  ///< scratch: int64, one longer
  kernels::Fault* fault;

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::ops
