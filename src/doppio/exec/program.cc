#include "doppio/exec/program.h"

#include <algorithm>

#include "doppio/graph/captures.h"
#include "doppio/graph/inputs.h"
#include "doppio/ops/nn/stylizer.h"
#include "doppio/ops/registry.h"

namespace doppio {
namespace {

/// An init net reads nothing from outside.
void require_self_contained(const NetDef& init, const NetDef& predict) {
  const auto read = graph::first_outside_read(init, operators(), [](const std::string&) { return false; });
  if (!read) return;
  const bool swapped = !predict.operators.empty() && predict.operators[0].inputs.empty();
  fail("{}: an init net takes no inputs, but this one reads \"{}\"{}", label_of(init, read->first), read->second,
       swapped ? text("; the nets look swapped, since {} starts by filling blobs", label_of(predict)) : "");
}

std::vector<std::string> filled_names(const NetDef& net, const std::optional<NamedTensors>& weights) {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : weights.value_or(NamedTensors())) names.push_back(name);
  for (const OperatorDef& op : net.operators) names.append_range(op.outputs);
  return names;
}

NetDef with_implied_blobs(NetDef init, NetDef& predict) {
  const std::vector<float> noise = ops::declare_stylizer_noise(predict);
  if (!noise.empty() && !std::ranges::contains(filled_names(init, {}), ops::kStylizerNoise)) {
    const std::vector shape{static_cast<int64_t>(noise.size())};
    init.operators.push_back({"GivenTensorFill", {}, {ops::kStylizerNoise}, {{"shape", shape}, {"values", noise}}, {}});
  }
  return init;
}

}  // namespace

Program::Program(NetDef predict, NetDef init_net, const std::optional<std::vector<std::string>>& outputs,
                 const std::optional<NamedTensors>& weights)
    : init(with_implied_blobs(std::move(init_net), predict)),
      graph(std::make_shared<const NetDef>(std::move(predict)), operators(), filled_names(init, weights)) {
  const NetDef& net = *graph.net;
  require_self_contained(init, net);
  for (size_t i = 0; i < init.operators.size(); ++i) {
    require(init.operators[i].type != "Load" || !init.operators[i].outputs.empty(),
            "{}: a model must know what its init net loads; name the outputs, or give the checkpoint as weights",
            label_of(init, i));
  }
  require(!net.operators.empty(), "{}: the net has no operators", label_of(net));
  std::set<graph::ValueId> chosen;
  for (const std::string& name : outputs ? *outputs : graph::default_outputs(graph, operators())) {
    const auto found = graph.final_values.find(name);
    if (found == graph.final_values.end()) fail("{}: output \"{}\" is not a blob of the net", label_of(net), name);
    if (chosen.insert(found->second).second) graph.outputs.push_back(found->second);
  }
  require(!graph.outputs.empty(), "{}: there is no output to compute", label_of(net));
  // Checks and prints are part of the net's own run, but not of a request for certain blobs.
  remove_dead_nodes(graph, [&](const graph::Node& node) {
    const OperatorDef& op = *node.op;
    return !outputs && (has_bodies(op) || (operators().has(op.type) ? operators().sample(op.type)->schema().has_effect()
                                                                    : op.outputs.empty()));
  });
  if (weights) stored = match_weights(graph, *weights);
  std::set<graph::ValueId> stored_ids;
  for (const auto& [id, tensor] : stored) stored_ids.insert(id);
  inputs = find_inputs(graph, init, stored_ids, operators());
  if (weights) require_trained(graph, init, stored, inputs);
}

graph::Unsupported Program::unsupported() const {
  graph::Unsupported found(operators());
  found.check(init);
  for (const graph::Node& node : graph.nodes) found.check(*node.op);
  return found;
}

}  // namespace doppio
