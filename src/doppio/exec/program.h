#pragma once

#include "doppio/exec/weights.h"
#include "doppio/graph/graph.h"
#include "doppio/graph/support.h"

namespace doppio {

/// A predict net and its init net, analysed but not run.
struct Program {
  /// With no `outputs`, they are the net's own.
  Program(NetDef predict, NetDef init, const std::optional<std::vector<std::string>>& outputs,
          const std::optional<NamedTensors>& weights = {});

  /// Of the operators that would run.
  graph::Unsupported unsupported() const;

  NetDef init;
  graph::Graph graph;  ///< with only what the outputs need
  StoredWeights stored;
  std::vector<graph::ValueId> inputs;
};

}  // namespace doppio
