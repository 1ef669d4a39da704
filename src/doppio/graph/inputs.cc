#include "doppio/graph/inputs.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace doppio::graph {
namespace {

enum class Contents : uint8_t {
  Blank,    ///< zeros or random numbers
  Uniform,  ///< one other value
  Varied,
};

Contents contents_of(const OperatorDef& fill) {
  if (!fill.inputs.empty() || !fill.type.ends_with("Fill")) return Contents::Varied;
  const auto given = fill.arguments.find(fill.type == "ConstantFill" ? "value" : "values");
  if (given == fill.arguments.end()) return Contents::Blank;
  const auto classify = []<class T>(const T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      return value == 0 ? Contents::Blank : Contents::Uniform;
    } else if constexpr (requires { value.front() == 0; }) {
      if (std::ranges::adjacent_find(value, std::not_equal_to()) != value.end()) return Contents::Varied;
      return value.empty() || value.front() == 0 ? Contents::Blank : Contents::Uniform;
    } else {
      return Contents::Varied;
    }
  };
  return std::visit(classify, given->second);
}

/// Whether it brings data into the net, as from a database or a queue.
bool is_source(const OperatorDef& op, const Registry& registry) {
  if (!registry.has(op.type)) return false;
  const auto documented = registry.sample(op.type);
  const Schema& schema = documented->schema();
  return schema.has_effect() && !schema.inputs().empty() && schema.inputs()[0].object && !schema.inputs()[0].locks;
}

class InputSearch {
 public:
  InputSearch(const Graph& graph, const NetDef& init, const std::set<ValueId>& stored)
      : graph_(graph), values_(graph.values.size()) {
    std::map<std::string_view, const OperatorDef*> fills;
    for (const OperatorDef& op : init.operators) {
      for (const std::string& name : op.outputs) fills[name] = &op;
    }
    for (const ValueId id : graph.free_values()) {
      const auto fill = fills.find(graph.values[id].name);
      values_[id].first_root = id;
      if (fill != fills.end()) values_[id].contents = contents_of(*fill->second);
      if (fill == fills.end() && !stored.contains(id)) add(id);
    }
    // An exporter that leaves one input out does not store sample data for another.
    may_be_sample_data_ = !found_any_;
  }

  void visit(const Node& node, std::vector<bool> is_weight, bool is_source) {
    is_weight.resize(node.inputs.size());  // for what its bodies read
    const auto varies = [&] {
      return std::ranges::any_of(node.inputs, [&](ValueId id) { return values_[id].varies; });
    };
    // The node gets a value of its own, between its data and its outputs.
    const ValueId result = values_.size();
    values_.emplace_back();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      // The factors of a bare product may come in either order.
      const std::optional<ValueId> first = values_[result].first_root;
      const bool swapped = node.inputs.size() == 2 && i == 1 && first && values_[*first].contents == Contents::Varied;
      if (!is_weight[i] || swapped) derive(result, node.inputs[i]);
    }
    if (std::ranges::contains(is_weight, true) && !varies()) choose_behind(result);
    const bool result_varies = is_source || varies();
    for (const ValueId id : node.outputs) result_varies ? void(values_[id].varies = true) : derive(id, result);
  }

  std::vector<ValueId> finish() {
    // A net with no weights has only its placeholders to go by.
    may_be_sample_data_ = false;
    if (!found_any_ && !graph_.outputs.empty()) choose_behind(graph_.outputs[0]);
    std::vector<ValueId> in_order_of_use = graph_.free_values();
    std::erase_if(in_order_of_use, [&](ValueId id) { return !values_[id].varies; });
    return in_order_of_use;
  }

 private:
  /// A root is a filled blob.
  struct Lineage {
    /// The values of which it is computed other than as weights, and those so computed of it.
    std::vector<ValueId> sources, results;
    /// The one that is reached by following first sources.
    std::optional<ValueId> first_root;
    Contents contents = Contents::Varied;
    bool varies = false;
    bool searched = false;
  };

  void derive(ValueId result, ValueId source) {
    values_[result].sources.push_back(source);
    values_[source].results.push_back(result);
    if (!values_[result].first_root) values_[result].first_root = values_[source].first_root;
  }

  /// Sets a flag on all that the links lead to, and returns those that did not have it.
  std::vector<ValueId> spread(ValueId start, bool Lineage::* flag, std::vector<ValueId> Lineage::* links) {
    std::vector<ValueId> reached;
    const auto reach = [&](ValueId id) {
      if (!std::exchange(values_[id].*flag, true)) reached.push_back(id);
    };
    reach(start);
    for (size_t done = 0; done < reached.size();) std::ranges::for_each(values_[reached[done++]].*links, reach);
    return reached;
  }

  void add(ValueId root) {
    spread(root, &Lineage::varies, &Lineage::results);
    found_any_ = true;
  }

  void choose_behind(ValueId constant) {
    for (const ValueId id : spread(constant, &Lineage::searched, &Lineage::sources)) {
      if (values_[id].contents == Contents::Blank) add(id);
    }
    const std::optional<ValueId> first = values_[constant].first_root;
    if (first && !values_[constant].varies && (may_be_sample_data_ || values_[*first].contents == Contents::Uniform))
      add(*first);
  }

  const Graph& graph_;
  std::vector<Lineage> values_;
  bool found_any_ = false;
  bool may_be_sample_data_ = false;
};

}  // namespace

std::vector<bool> weight_inputs(const OperatorDef& op, const Registry& registry) {
  std::vector<bool> is_weight(op.inputs.size());
  if (!registry.has(op.type)) return is_weight;
  const auto documented = registry.sample(op.type);
  const Schema& schema = documented->schema();
  for (size_t i = 0; i < is_weight.size() && !schema.inputs().empty(); ++i) is_weight[i] = schema.input_port(i).weight;
  return is_weight;
}

std::vector<ValueId> find_inputs(const Graph& graph, const NetDef& init, const std::set<ValueId>& stored,
                                 const Registry& registry) {
  InputSearch search(graph, init, stored);
  for (const Node& node : graph.nodes)
    search.visit(node, weight_inputs(*node.op, registry), is_source(*node.op, registry));
  return search.finish();
}

}  // namespace doppio::graph
