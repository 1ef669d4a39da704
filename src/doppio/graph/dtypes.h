#pragma once

#include "doppio/graph/graph.h"

namespace doppio::graph {

/// For each value, whether it must share a dtype with something float32, or reaches an operator that takes no float64.
/// `known` has the dtypes of the weights.
std::vector<bool> wants_float32(const Graph& graph, const std::vector<std::optional<DType>>& known,
                                const Registry& registry);

}  // namespace doppio::graph
