#include "doppio/graph/graph.h"

#include <algorithm>
#include <ranges>

#include "doppio/graph/captures.h"
#include "doppio/ops/registry.h"

namespace doppio::graph {

Graph::Graph(std::shared_ptr<const NetDef> definition, const Registry& registry, const std::vector<std::string>& given)
    : net(std::move(definition)) {
  const auto assign = [&](const std::string& name) {
    values.push_back({name});
    return final_values[name] = values.size() - 1;
  };
  for (const std::string& name : net->external_inputs) assign(name);
  for (const std::string& name : given) {
    if (!final_values.contains(name)) assign(name);
  }
  for (const OperatorDef& op : net->operators) {
    Node node{{net, &op}, nodes.size()};
    const auto read = [&](const std::string& name) {
      const auto known = final_values.find(name);
      node.inputs.push_back(known != final_values.end() ? known->second : assign(name));
    };
    Captures captures = captures_of(op, registry);
    std::ranges::for_each(op.inputs, read);
    std::ranges::for_each(captures.reads, read);
    const auto exists = [&](const std::string& name) { return final_values.contains(name); };
    std::ranges::copy_if(captures.updates, std::back_inserter(captures.writes), exists);
    // A body that does not run leaves a blob as it was.
    std::ranges::for_each(captures.writes | std::views::filter(exists), read);
    const ValueId first_output = values.size();
    for (const std::string& name : op.outputs) node.outputs.push_back(assign(name));
    for (const std::string& name : captures.writes) {
      if (!exists(name) || final_values[name] < first_output) node.outputs.push_back(assign(name));
    }
    nodes.push_back(std::move(node));
  }
}

std::unique_ptr<Operator> operator_of(const Node& node) { return operators().make(*node.op); }

std::vector<std::string> Graph::names_of(const std::vector<ValueId>& ids) const {
  std::vector<std::string> names;
  names.reserve(ids.size());
  for (const ValueId id : ids) names.push_back(values[id].name);
  return names;
}

std::vector<ValueId> Graph::free_values() const {
  std::vector<ValueId> free;
  std::vector<bool> seen(values.size());
  const auto note = [&](const std::vector<ValueId>& read) {
    for (const ValueId id : read) {
      if (!seen[id]) free.push_back(id);
      seen[id] = true;
    }
  };
  for (const Node& node : nodes) {
    note(node.inputs);
    for (const ValueId id : node.outputs) seen[id] = true;
  }
  note(outputs);
  return free;
}

void remove_dead_nodes(Graph& graph, FunctionRef<bool(const Node&)> keep) {
  std::vector<bool> needed(graph.values.size());
  for (const ValueId id : graph.outputs) needed[id] = true;
  const auto is_dead = [&](const Node& node) {
    return std::ranges::none_of(node.outputs, [&](ValueId id) { return needed[id]; }) && !keep(node);
  };
  for (const Node& node : graph.nodes | std::views::reverse) {
    if (is_dead(node)) continue;
    for (const ValueId id : node.inputs) needed[id] = true;
  }
  std::erase_if(graph.nodes, is_dead);
}

std::vector<std::vector<ValueId>> last_uses(const Graph& graph) {
  std::vector<std::vector<ValueId>> dying(graph.nodes.size());
  std::vector<bool> needed_later(graph.values.size());
  for (const ValueId id : graph.outputs) needed_later[id] = true;
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    for (const auto* touched : {&graph.nodes[i].inputs, &graph.nodes[i].outputs}) {
      for (const ValueId id : *touched) {
        if (!needed_later[id]) dying[i].push_back(id);
        needed_later[id] = true;
      }
    }
  }
  return dying;
}

std::vector<std::string> default_outputs(const Graph& graph, const Registry& registry) {
  if (!graph.net->external_outputs.empty()) return graph.net->external_outputs;
  std::vector<bool> read(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) read[id] = true;
  }
  std::vector<std::string> names;
  for (const Node& node : graph.nodes) {
    const std::string& type = node.op->type;
    const auto documented = node.outputs.size() > 1 && registry.has(type) ? registry.sample(type) : nullptr;
    for (size_t i = 0; i < node.op->outputs.size(); ++i) {
      const ValueId id = node.outputs[i];
      const bool auxiliary = i > 0 && documented && !documented->schema().outputs().empty() &&
                             documented->schema().output_port(i).is_auxiliary();
      if (!read[id] && !auxiliary && graph.final_values.at(graph.values[id].name) == id)
        names.push_back(graph.values[id].name);
    }
  }
  return names;
}

}  // namespace doppio::graph
