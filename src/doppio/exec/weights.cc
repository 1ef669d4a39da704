#include "doppio/exec/weights.h"

#include <set>

#include "doppio/graph/inputs.h"
#include "doppio/ops/registry.h"

namespace doppio {
namespace {

constexpr size_t kListed = 8;

std::string without_device_scope(const std::string& name) {
  constexpr std::string_view kScope = "gpu_";
  const size_t end = name.find_first_not_of("0123456789", kScope.size());
  return name.starts_with(kScope) && end != std::string::npos && name[end] == '/' ? name.substr(end + 1) : name;
}

std::set<std::string_view> untrained_weights(const graph::Graph& graph, const NetDef& init,
                                             const StoredWeights& found) {
  std::set<std::string_view> initialised;
  for (const OperatorDef& op : init.operators) {
    if (op.type.ends_with("Fill") && !op.type.starts_with("GivenTensor"))
      initialised.insert(op.outputs.begin(), op.outputs.end());
  }
  std::set<graph::ValueId> candidates;
  for (const graph::ValueId id : graph.free_values()) {
    if (!found.contains(id) && initialised.contains(graph.values[id].name)) candidates.insert(id);
  }
  std::set<std::string_view> names;
  for (const graph::Node& node : graph.nodes) {
    const std::vector<bool> is_weight = graph::weight_inputs(node, operators());
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (candidates.contains(node.inputs[i]) && is_weight[i]) names.insert(graph.values[node.inputs[i]].name);
    }
  }
  return names;
}

}  // namespace

StoredWeights match_weights(const graph::Graph& graph, const NetDef& init, const NamedTensors& stored) {
  const std::string net = label_of(*graph.net);
  std::map<std::string, Tensor> by_name;
  for (const auto& [name, tensor] : stored)
    require(by_name.emplace(name, tensor).second, "{}: weight \"{}\" is given twice", net, name);
  StoredWeights found;
  for (const graph::ValueId id : graph.free_values()) {
    const std::string& name = graph.values[id].name;
    const std::string bare = without_device_scope(name);
    for (const std::string& spelling : {name, bare, "gpu_0/" + bare}) {
      if (const auto match = by_name.find(spelling); match != by_name.end()) found.emplace(id, match->second);
    }
  }
  require(!found.empty(), "{}: none of the {} given weights is among the blobs that it reads: {}", net, stored.size(),
          joined(graph.names_of(graph.free_values()), kListed));
  const std::set<std::string_view> untrained = untrained_weights(graph, init, found);
  require(untrained.empty(), "{}: the given weights lack {}, for which the init net has only starting values", net,
          joined(untrained, kListed));
  return found;
}

}  // namespace doppio
