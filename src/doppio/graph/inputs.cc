#include "doppio/graph/inputs.h"

#include <algorithm>
#include <functional>

namespace doppio::graph {
namespace {

/// Whether a fill holds nothing that was learned.
bool is_placeholder(const OperatorDef& fill) {
  const auto values = fill.arguments.find("values");
  if (values == fill.arguments.end()) return fill.inputs.empty() && fill.type.ends_with("Fill");
  return std::visit(
      [](const auto& list) {
        if constexpr (requires { list.size(); })
          return std::ranges::adjacent_find(list, std::not_equal_to()) == list.end();
        return true;
      },
      values->second);
}

class InputSearch {
 public:
  InputSearch(const Graph& graph, const NetDef& init)
      : graph_(graph), varies_(graph.values.size()), roots_(graph.values.size()) {
    for (const OperatorDef& op : init.operators) {
      for (const std::string& name : op.outputs) fills_[name] = &op;
    }
    for (const ValueId id : graph.free_values()) {
      roots_[id] = id;
      if (!fills_.contains(graph.values[id].name)) add(id);
    }
    // An exporter that leaves one input out does not store sample data for another.
    only_placeholders_ = !inputs_.empty();
  }

  void visit(const Node& node, const Schema* schema) {
    const auto varies = [&](ValueId id) { return varies_[id] || (roots_[id] && varies_[*roots_[id]]); };
    const auto is_weight = [&](size_t i) {
      return schema != nullptr && !schema->inputs().empty() && schema->input_port(i).weight;
    };
    bool has_weights = false;
    for (size_t i = 0; i < node.inputs.size(); ++i) has_weights |= is_weight(i);
    if (has_weights && std::ranges::none_of(node.inputs, varies)) {
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (!is_weight(i)) consider(roots_[node.inputs[i]]);
      }
    }
    for (const ValueId id : node.outputs) {
      varies_[id] = std::ranges::any_of(node.inputs, varies);
      if (!node.inputs.empty()) roots_[id] = roots_[node.inputs[0]];
    }
  }

  std::vector<ValueId> finish() {
    // A net with no weights has only its placeholders to go by.
    only_placeholders_ = true;
    if (inputs_.empty() && !graph_.outputs.empty()) consider(roots_[graph_.outputs[0]]);
    std::ranges::sort(inputs_);
    return inputs_;
  }

 private:
  void add(ValueId id) {
    varies_[id] = true;
    inputs_.push_back(id);
  }

  void consider(std::optional<ValueId> root) {
    if (root && !varies_[*root] && (!only_placeholders_ || is_placeholder(*fills_.at(graph_.values[*root].name))))
      add(*root);
  }

  const Graph& graph_;
  std::map<std::string_view, const OperatorDef*> fills_;
  std::vector<bool> varies_;
  std::vector<std::optional<ValueId>> roots_;  // the free value reached by following first inputs back
  std::vector<ValueId> inputs_;
  bool only_placeholders_ = false;
};

}  // namespace

std::vector<ValueId> find_inputs(const Graph& graph, const NetDef& init, const Registry& registry) {
  InputSearch search(graph, init);
  for (const Node& node : graph.nodes) {
    const std::string& type = graph.definition(node).type;
    const auto documented = registry.has(type) ? registry.at(type).make(nullptr) : nullptr;
    search.visit(node, documented ? &documented->schema() : nullptr);
  }
  return search.finish();
}

}  // namespace doppio::graph
