#include "doppio/graph/passes/editing.h"
#include "doppio/graph/passes/passes.h"

namespace doppio::graph {
namespace {

bool try_folding(Graph& graph, const Node& node, Evaluate evaluate) {
  const auto is_constant = [&](ValueId id) { return graph.values[id].constant.holds_tensor(); };
  if (!std::ranges::all_of(node.inputs, is_constant) || !operator_of(node)->schema().is_pure()) return false;
  std::vector<Blob> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId id : node.inputs) inputs.push_back(graph.values[id].constant);
  try {
    std::vector<Blob> outputs = evaluate(*node.op, std::move(inputs));
    for (size_t i = 0; i < outputs.size(); ++i) graph.values[node.outputs[i]].constant = std::move(outputs[i]);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

void fold_constants(Graph& graph, Evaluate evaluate) {
  std::vector<size_t> reads = count_reads(graph);
  std::vector<Node> kept;
  for (Node& node : graph.nodes) {
    if (!try_folding(graph, node, evaluate)) {
      kept.push_back(std::move(node));
      continue;
    }
    for (const ValueId id : node.inputs) {
      if (--reads[id] == 0) graph.values[id].constant.clear();
    }
  }
  graph.nodes = std::move(kept);
}

}  // namespace doppio::graph
