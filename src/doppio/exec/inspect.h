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
/// The graph in Graphviz's language. Weights are listed in the operators that read them.
std::string to_dot(const Program& program, Device device);

}  // namespace doppio
