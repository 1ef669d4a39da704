// Weights that come from somewhere other than an init net.
#pragma once

#include "doppio/formats/tensor_files.h"
#include "doppio/graph/graph.h"

namespace doppio {

using StoredWeights = std::map<graph::ValueId, Tensor>;

/// Finds the graph's free values among `stored`, by their names with or without a device scope such as "gpu_0/".
/// It is an error if there is none.
StoredWeights match_weights(const graph::Graph& graph, const NamedTensors& stored);

/// Fails if a weight would be left as the init net initialises it for training.
void require_trained(const graph::Graph& graph, const NetDef& init, const StoredWeights& stored,
                     const std::vector<graph::ValueId>& inputs);

}  // namespace doppio
