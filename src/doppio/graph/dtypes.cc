#include "doppio/graph/dtypes.h"

#include <numeric>

namespace doppio::graph {
namespace {

/// Sets of values that have one dtype.
class Classes {
 public:
  explicit Classes(size_t count) : parents_(count) { std::ranges::iota(parents_, 0); }

  ValueId find(ValueId id) {
    while (parents_[id] != id) id = parents_[id] = parents_[parents_[id]];
    return id;
  }
  void join(ValueId a, ValueId b) { parents_[find(a)] = find(b); }

 private:
  std::vector<ValueId> parents_;
};

}  // namespace

std::vector<bool> wants_float32(const Graph& graph, const std::vector<std::optional<DType>>& known,
                                const Registry& registry) {
  Classes classes(graph.values.size());
  std::vector<ValueId> anchors;
  for (ValueId id = 0; id < known.size(); ++id) {
    if (known[id] == DType::Float32) anchors.push_back(id);
  }
  for (const Node& node : graph.nodes) {
    const OperatorDef& definition = *node.op;
    const auto op = registry.make(definition);
    const Schema& schema = op->schema();
    const auto constrain = [&](ValueId id, DTypeSet allowed) {
      if (allowed.contains(DType::Float32) && !allowed.contains(DType::Float64)) anchors.push_back(id);
    };
    if (!schema.bodies().empty()) {
      // Bodies are not looked into: what meets float32 there is taken to want it.
      if (std::ranges::any_of(node.inputs, [&](ValueId id) { return known[id] == DType::Float32; }))
        anchors.append_range(node.inputs);
      continue;
    }
    // The inputs that have no dtypes of their own share one, and so does such an output.
    std::optional<ValueId> shared;
    const auto visit = [&](ValueId id, const Port& port) {
      constrain(id, port.dtypes.value_or(schema.shared_dtypes()));
      if (port.dtypes || port.on_host || port.object) return;
      if (shared) classes.join(id, *shared);
      shared = id;
    };
    for (size_t i = 0; i < node.inputs.size(); ++i) visit(node.inputs[i], schema.input_port(i));
    for (size_t i = 0; i < node.outputs.size(); ++i) visit(node.outputs[i], schema.output_port(i));
  }

  std::vector<bool> narrow(graph.values.size());
  for (const ValueId id : anchors) narrow[classes.find(id)] = true;
  for (ValueId id = 0; id < narrow.size(); ++id) narrow[id] = narrow[classes.find(id)];
  return narrow;
}

}  // namespace doppio::graph
