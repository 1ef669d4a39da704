#pragma once

#include <map>
#include <memory>

#include "doppio/op/registry.h"

namespace doppio::graph {

using ValueId = size_t;

/// One assignment to a blob, or a blob that the net reads before it writes it.
struct Value {
  std::string name;
  Blob constant;  ///< empty unless it is the same in every run
};

struct Node {
  std::shared_ptr<const OperatorDef> op;
  size_t position = 0;  ///< in the net, of the operator that it is or comes from
  // After the definition's own come those that its bodies touch.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  /// The positions of the other operators whose work it does.
  std::vector<size_t> absorbed;

  void absorb(const Node& other) {
    absorbed.push_back(other.position);
    absorbed.append_range(other.absorbed);
  }
};

/// The node's operator with its attributes set. It must not outlive the node's definition.
std::unique_ptr<Operator> operator_of(const Node& node);

/// A net in SSA form: every value is assigned once.
struct Graph {
  /// `given` names blobs that exist from the start, besides the external inputs.
  Graph(std::shared_ptr<const NetDef> net, const Registry& registry, const std::vector<std::string>& given = {});

  std::vector<std::string> names_of(const std::vector<ValueId>& ids) const;
  /// The values that the nodes or the outputs read and no node writes, in the order of first use.
  std::vector<ValueId> free_values() const;

  std::shared_ptr<const NetDef> net;
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<ValueId> outputs;
  /// What each blob holds when the net ends.
  std::map<std::string, ValueId, std::less<>> final_values;
};

/// Drops the nodes that neither the outputs nor the nodes to `keep` depend on.
void remove_dead_nodes(Graph& graph, FunctionRef<bool(const Node&)> keep);

/// For each node, the values that nothing needs after it.
std::vector<std::vector<ValueId>> last_uses(const Graph& graph);

/// The net's external outputs, or, if it lists none, the main results that no operator reads.
std::vector<std::string> default_outputs(const Graph& graph, const Registry& registry);

}  // namespace doppio::graph
