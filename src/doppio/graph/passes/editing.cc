#include "doppio/graph/passes/editing.h"

#include <set>
#include "doppio/ops/nn/window.h"

namespace doppio::graph {

ValueId add_value(Graph& graph, std::string name) {
  graph.values.push_back({std::move(name)});
  return graph.values.size() - 1;
}

ValueId add_constant(Graph& graph, std::string name, Tensor tensor) {
  graph.values.push_back({std::move(name), std::move(tensor)});
  return graph.values.size() - 1;
}

Tensor float_constant(const Graph& graph, ValueId id) {
  const Blob& blob = graph.values[id].constant;
  if (!blob.holds_tensor() || blob.stored_tensor().dtype() != DType::Float32) return {};
  return blob.stored_tensor().to(Device::cpu());
}

void define(const Graph& graph, Node& node, std::string type, Arguments arguments) {
  node.op = std::make_shared<const OperatorDef>(OperatorDef{std::move(type), graph.names_of(node.inputs),
                                                            graph.names_of(node.outputs), std::move(arguments),
                                                            node.op ? node.op->device_option : DeviceOption()});
}

void redefine(const Graph& graph, Node& node, Arguments changed) {
  changed.insert_range(node.op->arguments);
  define(graph, node, node.op->type, std::move(changed));
}

Node make_conversion(const Graph& graph, size_t position, ValueId from, ValueId to, Arguments arguments) {
  Node node{nullptr, position, {from}, {to}};
  define(graph, node, "Convert", std::move(arguments));
  return node;
}

Arguments read_arguments(const Node& node) {
  Arguments arguments = node.op->arguments;
  for (const std::string& name : operator_of(node)->schema().unread_arguments()) arguments.erase(name);
  return arguments;
}

bool is_ungrouped(const Node& node) { return node.op->type == "FusedConv" && argument<int64_t>(node, "group", 1) == 1; }

bool is_depthwise(const Node& node) {
  return node.op->type == "FusedConv" && !is_ungrouped(node) &&
         filter_shape(node).first(2) == Dims{argument<int64_t>(node, "group", 1), 1};
}

bool is_pointwise(const Node& node) {
  if (!is_ungrouped(node)) return false;
  const Dims kernel = filter_shape(node).from(2);
  try {
    return attributes_of<ops::WindowAttributes>(node).place(kernel, kernel).window.is_identity();
  } catch (const Error&) {
    return false;  // it fails when it runs
  }
}

bool follows_its_inputs(const Node& node) {
  static const std::set<std::string_view> kTypes{
      "Add",           "AffineChannel", "AffineRelu", "ChannelShuffle",   "Concat",         "Interleave", "LRN", "Relu",
      "ResizeNearest", "Split",         "Sum",        "UpsampleBilinear", "UpsampleNearest"};
  const std::string& type = node.op->type;
  const bool pools = type.starts_with("MaxPool") || type.starts_with("AveragePool");
  return kTypes.contains(type) || (pools && operator_of(node)->schema().is_pure());
}

std::vector<size_t> count_reads(const Graph& graph) {
  std::vector<size_t> reads(graph.values.size());
  for (const ValueId id : graph.outputs) ++reads[id];
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) ++reads[id];
  }
  return reads;
}

Merger::Merger(Graph& graph) : graph_(graph), writers_(graph.values.size()), reads_(count_reads(graph)) {
  for (Node& node : graph.nodes) {
    if (node.outputs.size() == 1) writers_[node.outputs[0]] = &node;
  }
}

Merger::~Merger() {
  std::erase_if(graph_.nodes, [](const Node& node) { return node.op == nullptr; });
}

Node* Merger::private_writer(ValueId id) const {
  return id < reads_.size() && reads_[id] == 1 ? writers_[id] : nullptr;
}

void Merger::merge(Node& earlier, Node& later) {
  writers_[earlier.outputs[0]] = nullptr;
  earlier.outputs = std::move(later.outputs);
  earlier.absorb(later);
  later = std::exchange(earlier, {});
}

}  // namespace doppio::graph
