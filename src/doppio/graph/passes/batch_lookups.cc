#include "doppio/graph/passes/editing.h"
#include "doppio/graph/passes/passes.h"

namespace doppio::graph {

void batch_lookups(Graph& graph) {
  std::vector<Node> kept;
  // For each value, how many of the kept nodes come before it exists.
  std::vector<size_t> ready_after(graph.values.size());
  std::optional<size_t> batch;
  std::vector<size_t> batches;
  for (Node& node : graph.nodes) {
    const bool suits = node.op->type == "SparseLengthsSum" && graph.values[node.inputs[0]].constant.holds_tensor() &&
                       graph.values[node.inputs[0]].constant.stored_tensor().rank() == 2;
    const auto dtype_of_table = [&](const Node& lookup) {
      return graph.values[lookup.inputs[0]].constant.stored_tensor().dtype();
    };
    const bool joins = suits && batch && dtype_of_table(node) == dtype_of_table(kept[*batch]) &&
                       std::ranges::all_of(node.inputs, [&](ValueId id) { return ready_after[id] <= *batch; });
    for (const ValueId id : node.outputs) ready_after[id] = (joins ? *batch : kept.size()) + 1;
    if (!joins) {
      if (suits) batches.push_back(batch.emplace(kept.size()));
      kept.push_back(std::move(node));
      continue;
    }
    Node& first = kept[*batch];
    first.inputs.append_range(node.inputs);
    first.outputs.push_back(node.outputs[0]);
    first.absorb(node);
  }
  for (const size_t index : batches) {
    if (kept[index].outputs.size() > 1) define(graph, kept[index], "BatchedLookups", {});
  }
  graph.nodes = std::move(kept);
}

}  // namespace doppio::graph
