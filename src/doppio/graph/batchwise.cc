#include "doppio/graph/batchwise.h"

#include "doppio/base/ranges.h"
#include "doppio/graph/passes/editing.h"

namespace doppio::graph {
namespace {

/// 0 where it is not known.
using Ranks = std::vector<int64_t>;

/// The rank of the outputs, or nothing if the node may mix items.
std::optional<int64_t> batchwise_rank(const Graph& graph, const Node& node, const Ranks& ranks) {
  constexpr std::array<std::string_view, 4> kOthers{"Convert", "Sigmoid", "Softmax", "Tanh"};
  const std::string& type = node.op->type;
  if (!is_layer(node) && !follows_its_inputs(node) && type != "Flatten" && !contains(kOthers, type)) return std::nullopt;
  const auto axis = argument<int64_t>(node, "axis", 1);
  if (axis < 1 || argument(node, "add_axis", false) || argument(node, "broadcast", false)) return std::nullopt;

  const bool flattens = type == "Flatten" || argument(node, "matrix", false);
  const int64_t rank = flattens ? 2 : type == "FusedFC" ? axis + 1 : type == "FusedConv" ? filter_shape(node).size() : ranks[node.inputs[0]];
  if (flattens && axis != 1) return std::nullopt;
  // The last input of a layer may be a residual. Its others, like an affine step's, are parameters.
  const bool has_parameters = is_layer(node) || type.starts_with("Affine");
  const bool broadcasts = type == "Add" || argument<std::string>(node, "residual", "") == "Add";
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const bool is_residual = has_residual(node) && i + 1 == node.inputs.size();
    const bool is_parameter = has_parameters && i > 0 && !is_residual;
    if (graph.values[node.inputs[i]].constant.empty() == is_parameter) return std::nullopt;
    if (broadcasts && (is_residual || !has_parameters) && (rank == 0 || ranks[node.inputs[i]] != rank)) return std::nullopt;
  }
  return type == "Split" && node.inputs.size() > 1 ? std::nullopt : std::optional(rank);
}

}  // namespace

bool is_batchwise(const Graph& graph) {
  Ranks ranks(graph.values.size());
  std::vector<bool> computed(graph.values.size());
  for (const Node& node : graph.nodes) {
    const auto op = operator_of(node);
    // What an operator does not read says nothing about it.
    Node read = node;
    Arguments arguments = node.op->arguments;
    for (const std::string& name : op->schema().unread_arguments()) arguments.erase(name);
    define(graph, read, node.op->type, std::move(arguments));
    const std::optional<int64_t> rank = batchwise_rank(graph, read, ranks);
    if (!rank || (node.outputs.size() > 1 && node.op->type != "Split")) return false;
    for (const ValueId id : node.outputs) ranks[id] = *rank, computed[id] = true;
  }
  return std::ranges::all_of(graph.outputs, [&](ValueId id) { return computed[id]; });
}

}  // namespace doppio::graph
