#include "doppio/graph/batchwise.h"

#include <algorithm>

#include "doppio/graph/passes/editing.h"

namespace doppio::graph {

std::optional<int64_t> batchwise_rank(const Graph& graph, const Node& given, const Ranks& ranks) {
  constexpr std::array<std::string_view, 7> kOthers{"AliasWithName", "Convert", "ConvTranspose", "Flatten",
                                                    "Sigmoid",       "Softmax", "Tanh"};
  const std::string& type = given.op->type;
  if (!is_layer(given) && !follows_its_inputs(given) && !std::ranges::contains(kOthers, type)) return std::nullopt;
  if ((given.outputs.size() > 1 && type != "Split") || (type == "UpsampleNearest" && ranks[given.inputs[0]] < 3))
    return std::nullopt;
  Node node = given;
  define(graph, node, type, read_arguments(given));
  const auto axis = argument<int64_t>(node, "axis", 1);
  if (axis < 1 || axis > kMaxRank || argument(node, "add_axis", false) || argument(node, "broadcast", false))
    return std::nullopt;

  const bool flattens = type == "Flatten" || argument(node, "matrix", false);
  const int64_t rank = flattens              ? 2
                       : type == "FusedFC"   ? axis + 1
                       : type == "FusedConv" ? filter_shape(node).size()
                                             : ranks[node.inputs[0]];
  if (flattens && axis != 1) return std::nullopt;
  // The last input of a layer may be a residual. Its others, like an affine step's, are parameters.
  const bool has_parameters = is_layer(node) || type.starts_with("Affine") || type == "ConvTranspose";
  const bool broadcasts = type == "Add" || argument<std::string>(node, "residual", "") == "Add";
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const bool is_residual = has_residual(node) && i + 1 == node.inputs.size();
    const bool is_parameter = has_parameters && i > 0 && !is_residual;
    if (graph.values[node.inputs[i]].constant.empty() == is_parameter) return std::nullopt;
    if (broadcasts && (is_residual || !has_parameters) && (rank == 0 || ranks[node.inputs[i]] != rank))
      return std::nullopt;
  }
  return type == "Split" && node.inputs.size() > 1 ? std::nullopt : std::optional(rank);
}

bool is_batchwise(const Graph& graph) {
  Ranks ranks(graph.values.size());
  std::vector<bool> computed(graph.values.size());
  for (const Node& node : graph.nodes) {
    const std::optional<int64_t> rank = batchwise_rank(graph, node, ranks);
    if (!rank) return false;
    for (const ValueId id : node.outputs) ranks[id] = *rank, computed[id] = true;
  }
  return std::ranges::all_of(graph.outputs, [&](ValueId id) { return computed[id]; });
}

}  // namespace doppio::graph
