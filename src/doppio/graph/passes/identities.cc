#include <numeric>

#include "doppio/graph/passes/editing.h"
#include "doppio/graph/passes/passes.h"

namespace doppio::graph {
namespace {

bool is_identity(const Node& node) {
  const std::string& type = node.op->type;
  if (node.inputs.size() != 1 || node.outputs.size() != 1) return false;
  return type == "StopGradient" || type == "Copy" || type == "AliasWithName" ||
         (type == "Dropout" && argument(node, "is_test", false)) ||
         (type == "Concat" && argument<int64_t>(node, "axis", 1) == 0 && !argument(node, "add_axis", false));
}

}  // namespace

void drop_identities(Graph& graph) {
  // Bodies know the values that they touch by name.
  std::vector<bool> named(graph.values.size());
  for (const ValueId id : graph.outputs) named[id] = true;
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) named[id] = named[id] || has_bodies(*node.op);
  }
  std::vector<ValueId> sources(graph.values.size());
  std::ranges::iota(sources, 0);
  std::vector<Node> kept;
  for (Node& node : graph.nodes) {
    const std::vector<ValueId> before = node.inputs;
    for (ValueId& id : node.inputs) id = sources[id];
    if (is_identity(node) && !named[node.outputs[0]]) {
      sources[node.outputs[0]] = node.inputs[0];
      continue;
    }
    if (node.inputs != before) redefine(graph, node);
    kept.push_back(std::move(node));
  }
  graph.nodes = std::move(kept);
}

}  // namespace doppio::graph
