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

/// Adds the blobs that the operator, or one in its bodies, takes as learned constants.
void add_weight_names(const OperatorDef& op, std::set<std::string_view>& names) {
  const std::vector<bool> is_weight = graph::weight_inputs(op, operators());
  for (size_t i = 0; i < is_weight.size(); ++i) {
    if (is_weight[i]) names.insert(op.inputs[i]);
  }
  for (const auto& [name, argument] : op.arguments) {
    if (const auto* body = std::get_if<std::shared_ptr<const NetDef>>(&argument)) {
      for (const OperatorDef& inner : (*body)->operators) add_weight_names(inner, names);
    }
  }
}

}  // namespace

StoredWeights match_weights(const graph::Graph& graph, const NamedTensors& stored) {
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
  return found;
}

void require_trained(const graph::Graph& graph, const NetDef& init, const StoredWeights& stored,
                     const std::vector<graph::ValueId>& inputs) {
  std::set<std::string_view> weights;
  for (const graph::Node& node : graph.nodes) add_weight_names(*node.op, weights);
  std::set<std::string_view> starting_values;
  for (const OperatorDef& op : init.operators) {
    if (!operators().has(op.type) || op.outputs.empty()) continue;
    // A constant may also be a setting, such as a loop's limit.
    if (op.type.ends_with("ConstantFill") ? weights.contains(op.outputs[0])
                                          : operators().sample(op.type)->schema().is_random())
      starting_values.insert(op.outputs[0]);
  }
  for (const graph::ValueId id : inputs) starting_values.erase(graph.values[id].name);
  std::set<std::string_view> untrained;
  for (const graph::ValueId id : graph.free_values()) {
    const std::string& name = graph.values[id].name;
    if (starting_values.contains(name) && !stored.contains(id)) untrained.insert(name);
  }
  require(untrained.empty(), "{}: the given weights lack {}, for which the init net has only starting values",
          label_of(*graph.net), joined(untrained, kListed));
}

}  // namespace doppio
