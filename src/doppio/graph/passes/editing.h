// What the passes share.
#pragma once

#include "doppio/graph/graph.h"
#include "doppio/ops/common.h"

namespace doppio::graph {

ValueId add_value(Graph& graph, std::string name);
ValueId add_constant(Graph& graph, std::string name, Tensor tensor);
/// Undefined unless the value is a constant float32 tensor. It is on the host.
Tensor float_constant(const Graph& graph, ValueId id);

/// Gives a node a new definition, which names the values that the node now has.
void define(const Graph& graph, Node& node, std::string type, Arguments arguments);
/// The same with its type and arguments kept, except for `changed`.
void redefine(const Graph& graph, Node& node, Arguments changed = {});
/// A Convert operator that belongs to the net's operator at `position`.
Node make_conversion(const Graph& graph, size_t position, ValueId from, ValueId to, Arguments arguments);

template <class T>
T argument(const Node& node, std::string_view name, T absent) {
  if (const auto found = node.op->arguments.find(name); found != node.op->arguments.end())
    read_attribute(found->second, absent);
  return absent;
}

/// Those that its operator reads. The others say nothing about it.
Arguments read_arguments(const Node& node);

/// Attributes that several operators share, as they read them.
template <class Attributes>
Attributes attributes_of(const Node& node) {
  Schema schema(node.op.get());
  Attributes attributes;
  attributes.describe(schema);
  return attributes;
}
inline bool has_channels_last(const Node& node) { return attributes_of<ops::ImageOrder>(node).channels_last(); }

/// The inputs of a FusedConv or FusedFC. Until they are packed, the weights are (filters, channels / groups,
/// kernel...).
enum LayerInput : uint8_t { kImage, kWeights, kBias };
inline bool is_layer(const Node& node) { return node.op->type == "FusedConv" || node.op->type == "FusedFC"; }
inline bool has_residual(const Node& node) { return node.op->arguments.contains("residual"); }
inline bool has_epilogue(const Node& node) { return has_residual(node) || node.op->arguments.contains("relu"); }
inline Dims filter_shape(const Node& layer) { return Dims(argument<std::vector<int64_t>>(layer, "filter_shape", {})); }
// Kinds of FusedConv.
bool is_ungrouped(const Node& node);
bool is_depthwise(const Node& node);
bool is_pointwise(const Node& node);

/// Whether the operator only selects, moves or adds up elements, keeping their dtype and mostly their layout.
bool follows_its_inputs(const Node& node);

/// Joins nodes with the earlier ones whose results only they read. The graph is whole again when it is destroyed.
class Merger {
 public:
  explicit Merger(Graph& graph);
  ~Merger();
  Merger(const Merger&) = delete;
  Merger& operator=(const Merger&) = delete;

  /// The node whose only output is that value, if just one input reads it and it is no output of the graph.
  Node* private_writer(ValueId id) const;
  /// `earlier` takes the place and the outputs of `later`. The caller then redefines `later`, which is the pair.
  void merge(Node& earlier, Node& later);

 private:
  Graph& graph_;
  std::vector<Node*> writers_;
  std::vector<size_t> reads_;
};

/// For each value, how many inputs and graph outputs it is.
std::vector<size_t> count_reads(const Graph& graph);

}  // namespace doppio::graph
