#pragma once

#include "doppio/exec/program.h"

namespace doppio {

struct Inspection {
  /// For people: inputs, outputs, placement, and all that is unsupported, invalid or ignored.
  std::string report;
  bool runnable;
};

/// Needs no device, and runs nothing.
Inspection inspect(const Program& program, Device device);

}  // namespace doppio
