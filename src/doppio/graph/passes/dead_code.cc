#include "doppio/graph/passes/editing.h"
#include "doppio/graph/passes/passes.h"

namespace doppio::graph {

void remove_dead_code(Graph& graph) {
  remove_dead_nodes(graph, [](const Node& node) { return !operator_of(node)->schema().is_pure(); });
  const std::vector<size_t> reads = count_reads(graph);
  for (Node& node : graph.nodes) {
    if (node.outputs.size() < 2 || reads[node.outputs.back()] > 0) continue;
    const auto op = operator_of(node);
    if (!op->schema().is_pure() || !op->schema().output_port(node.outputs.size() - 1).is_auxiliary()) continue;
    node.outputs.pop_back();
    redefine(graph, node);
  }
  for (ValueId id = 0; id < reads.size(); ++id) {
    if (reads[id] == 0) graph.values[id].constant.clear();
  }
}

}  // namespace doppio::graph
