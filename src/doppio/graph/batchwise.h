#pragma once

#include "doppio/graph/graph.h"

namespace doppio::graph {

/// The rank of each value, or 0 where it is only known to be at least 2.
using Ranks = std::vector<int64_t>;

/// The rank of the outputs if each item of their first axis depends only on that item of the inputs.
std::optional<int64_t> batchwise_rank(const Graph& graph, const Node& node, const Ranks& ranks);

/// Whether every output has the inputs' first axis, and each of its items depends only on that item of the inputs.
/// The inputs must have at least two axes. It knows the operators of an optimised image model, and says no to others.
bool is_batchwise(const Graph& graph);

}  // namespace doppio::graph
