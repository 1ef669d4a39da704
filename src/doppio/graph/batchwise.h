#pragma once

#include "doppio/graph/graph.h"

namespace doppio::graph {

/// Whether every output has the inputs' first axis, and each of its items depends only on that item of the inputs.
/// The inputs must have at least two axes. It knows the operators of an optimised image model, and says no to others.
bool is_batchwise(const Graph& graph);

}  // namespace doppio::graph
