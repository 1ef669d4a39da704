#include "doppio/graph/inputs.h"

#include <algorithm>
#include <functional>
#include "doppio/base/ranges.h"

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
      : graph_(graph), stored_(stored), varies_(graph.values.size()), roots_(graph.values.size()) {
    for (const OperatorDef& op : init.operators) {
      for (const std::string& name : op.outputs) fills_[name] = &op;
    }
    for (const ValueId id : graph.free_values()) {
      roots_[id] = {id};
      if (!fills_.contains(graph.values[id].name) && !stored.contains(id)) add(id);
    }
    // An exporter that leaves one input out does not store sample data for another.
    may_be_sample_data_ = inputs_.empty();
  }

  void visit(const Node& node, std::vector<bool> is_weight, bool is_source) {
    is_weight.resize(node.inputs.size());  // for what its bodies read
    const auto varies = [&] { return std::ranges::any_of(node.inputs, [&](ValueId id) { return this->varies(id); }); };
    bool has_weights = false;
    Roots data;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      has_weights |= is_weight[i];
      // The factors of a bare product may come in either order.
      const bool swapped = node.inputs.size() == 2 && i == 1 && !data.empty() && contents(data[0]) == Contents::Varied;
      if (is_weight[i] && !swapped) continue;
      for (const ValueId root : roots_[node.inputs[i]]) {
        if (data.size() < kMaxRoots && !contains(data, root)) data.push_back(root);
      }
    }
    if (has_weights && !varies()) choose_among(data);
    const bool result_varies = is_source || varies();
    for (const ValueId id : node.outputs) {
      varies_[id] = result_varies;
      if (!result_varies) roots_[id] = data;
    }
  }

  std::vector<ValueId> finish() {
    // A net with no weights has only its placeholders to go by.
    may_be_sample_data_ = false;
    if (inputs_.empty() && !graph_.outputs.empty()) choose_among(roots_[graph_.outputs[0]]);
    std::vector<ValueId> in_order_of_use = graph_.free_values();
    std::erase_if(in_order_of_use, [&](ValueId id) { return !varies_[id]; });
    return in_order_of_use;
  }

 private:
  /// The filled blobs that a constant value was computed from. The first is reached by following first inputs.
  using Roots = std::vector<ValueId>;
  static constexpr size_t kMaxRoots = 1024;

  bool varies(ValueId id) const {
    return varies_[id] || std::ranges::any_of(roots_[id], [&](ValueId root) { return varies_[root]; });
  }

  Contents contents(ValueId root) const {
    const auto fill = fills_.find(graph_.values[root].name);
    if (fill != fills_.end()) return contents_of(*fill->second);
    return stored_.contains(root) ? Contents::Varied : Contents::Blank;
  }

  void add(ValueId id) {
    varies_[id] = true;
    inputs_.push_back(id);
  }

  void choose_among(const Roots& roots) {
    if (roots.empty()) return;
    const size_t before = inputs_.size();
    for (const ValueId root : roots) {
      if (contents(root) == Contents::Blank) add(root);
    }
    if (inputs_.size() == before && (may_be_sample_data_ || contents(roots[0]) == Contents::Uniform)) add(roots[0]);
  }

  const Graph& graph_;
  const std::set<ValueId>& stored_;
  std::map<std::string_view, const OperatorDef*> fills_;
  std::vector<bool> varies_;
  std::vector<Roots> roots_;
  std::vector<ValueId> inputs_;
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
