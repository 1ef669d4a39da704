#pragma once

#include <string>
#include <vector>

#include "doppio/device/device.h"

namespace doppio {

/// What one step of a run took, when it ran alone.
struct StepTime {
  size_t position;  ///< of its operator in the net
  std::string type;
  std::string output;
  Device device;
  double seconds;
};

using Profile = std::vector<StepTime>;

}  // namespace doppio
