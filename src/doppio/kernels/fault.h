#pragma once

#include <cstdint>

#include "doppio/base/attributes.h"

namespace doppio::kernels {

/// Where a kernel reports bad data, which it then skips. The executor raises it before the run returns.
struct Fault {
  enum Kind : uint8_t {
    Index,
    Length,
    LengthsTotal,
    ShorterThanPadding,
    DivisionByZero,
    NotFinite,
    Region,
    Unsorted,
    MissingSegment,
    Negative,
    MaskCount,
    kKinds
  };

  struct Report {
    int64_t raised = 0;
    int64_t value = 0;
    int64_t limit = 0;
  };

  /// Each kind has its own words, so that threads that report at once cannot mix two messages.
  Report reports[kKinds];

  DOPPIO_HD void report(Kind kind, int64_t value = 0, int64_t limit = 0) { reports[kind] = {1, value, limit}; }

  DOPPIO_HD bool check_index(int64_t index, int64_t size) {
    const bool inside = index >= 0 && index < size;
    if (!inside) report(Index, index, size);
    return inside;
  }

  /// Throws the first report, if any, and forgets them all.
  void raise();
};

}  // namespace doppio::kernels
