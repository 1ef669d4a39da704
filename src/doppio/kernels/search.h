#pragma once

#include <cstdint>

#include "doppio/base/attributes.h"

namespace doppio::kernels {

/// The last index below `end` of a run that starts at `first` and in which `holds`. A short run takes few tests.
template <class Holds>
DOPPIO_HD int64_t last_where(int64_t first, int64_t end, const Holds& holds) {
  int64_t step = 1;
  for (; first + step < end && holds(first + step); step *= 2) first += step;
  for (step /= 2; step > 0; step /= 2) {
    if (first + step < end && holds(first + step)) first += step;
  }
  return first;
}

}  // namespace doppio::kernels
