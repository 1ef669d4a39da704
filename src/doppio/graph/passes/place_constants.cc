#include "doppio/graph/passes/passes.h"

namespace doppio::graph {

void place_constants(Graph& graph, Device device) {
  std::vector<bool> wanted(graph.values.size());
  for (const ValueId id : graph.outputs) wanted[id] = true;
  for (const Node& node : graph.nodes) {
    const auto op = operator_of(node);
    for (size_t i = 0; i < node.inputs.size() && !op->schema().is_host_only(); ++i) {
      if (i >= node.op->inputs.size() || !op->schema().input_port(i).on_host) wanted[node.inputs[i]] = true;
    }
  }
  for (ValueId id = 0; id < wanted.size(); ++id) {
    Blob& blob = graph.values[id].constant;
    if (wanted[id] && blob.holds_tensor() && blob.tensor().dtype() != DType::String) blob = blob.tensor().to(device);
  }
}

}  // namespace doppio::graph
