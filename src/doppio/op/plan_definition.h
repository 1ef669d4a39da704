// Caffe2's plans, as plain data.
#pragma once

#include "doppio/op/definition.h"

namespace doppio {

/// Runs nets, or else substeps, again and again.
struct StepDef {
  std::string name;
  std::vector<std::string> nets;
  std::vector<StepDef> substeps;
  int64_t iterations = 1;
  /// If it is named, the step ends after the first net or substep that leaves it true.
  std::string stop_blob;
  /// The substeps run at once, each in so many threads.
  bool concurrent = false;
  int64_t instances = 1;
  /// Each run of the step keeps its new blobs to itself.
  bool own_workspace = false;
  /// For a substep that runs beside the others at this interval, and once more at their end.
  std::optional<int64_t> every_ms;
};

struct PlanDef {
  std::string name;
  std::vector<NetDef> nets;
  std::vector<StepDef> steps;
};

}  // namespace doppio
