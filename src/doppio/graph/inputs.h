#pragma once

#include <set>
#include "doppio/graph/graph.h"

namespace doppio::graph {

/// For each input, whether the operator takes a learned constant there. An unsupported one takes none.
std::vector<bool> weight_inputs(const OperatorDef& op, const Registry& registry);

/// The free values that the caller has to give: those that neither the init net nor `stored` has, and placeholders.
///
/// Published nets list weights and inputs alike, and their init nets often fill the inputs too. A filled blob is an
/// input if it is the data, and not a weight, of an operator that would otherwise see nothing but constants.
std::vector<ValueId> find_inputs(const Graph& graph, const NetDef& init, const std::set<ValueId>& stored,
                                 const Registry& registry);

}  // namespace doppio::graph
