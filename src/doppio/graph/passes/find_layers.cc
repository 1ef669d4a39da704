#include <algorithm>
#include <ranges>

#include "doppio/graph/passes/editing.h"
#include "doppio/graph/passes/passes.h"

namespace doppio::graph {
namespace {

struct Found {
  std::string type;
  Tensor weights;
  Arguments arguments;
};

std::optional<Found> as_convolution(const Node& node, const Tensor& weights, const Tensor& bias) {
  const bool valid = weights.rank() >= 3 && weights.rank() <= 5 && (!bias.defined() || bias.rank() == 1) &&
                     weights.size(0) % argument<int64_t>(node, "group", 1) == 0;
  if (!valid) return std::nullopt;
  return Found{"FusedConv", attributes_of<ops::ImageOrder>(node).channels_second(weights), read_arguments(node)};
}

std::optional<Found> as_product(const Node& node, const Tensor& weights) {
  const bool bare = node.op->type == "MatMul";
  if (bare && (node.inputs.size() > 2 || argument(node, "trans_a", false))) return std::nullopt;
  const auto axis = argument<int64_t>(node, bare ? "axis_b" : "axis_w", 1);
  if (axis < -weights.rank() || axis > weights.rank()) return std::nullopt;
  const Tensor matrix = weights.reshape(ops::matrix_shape(weights, ops::split_point(weights, axis)));
  const bool filters_first = bare ? argument(node, "trans_b", false) : node.op->type == "FC";
  return Found{"FusedFC",
               (filters_first ? matrix : matrix.permute({1, 0})).unsqueeze(2),
               {{"axis", argument<int64_t>(node, bare ? "axis_a" : "axis", 1)}, {"matrix", int64_t{bare}}}};
}

}  // namespace

void find_layers(Graph& graph) {
  constexpr std::array<std::string_view, 4> kConvolutions{"Conv", "Conv1D", "Conv2D", "Conv3D"};
  constexpr std::array<std::string_view, 3> kProducts{"FC", "FCTransposed", "MatMul"};
  for (Node& node : graph.nodes) {
    const bool convolves = std::ranges::contains(kConvolutions, node.op->type);
    if (!convolves && !std::ranges::contains(kProducts, node.op->type)) continue;
    const bool has_bias = node.inputs.size() > kBias;
    const Tensor weights = float_constant(graph, node.inputs[kWeights]);
    const Tensor bias = has_bias ? float_constant(graph, node.inputs[kBias]) : Tensor();
    if (!weights.defined() || weights.count() == 0 || has_bias != bias.defined()) continue;
    std::optional<Found> found = convolves ? as_convolution(node, weights, bias) : as_product(node, weights);
    if (!found || (has_bias && bias.count() != found->weights.size(0))) continue;

    const Dims shape = found->weights.shape();
    const std::string name = graph.values[node.inputs[kWeights]].name;
    node.inputs = {node.inputs[kImage], add_constant(graph, name, found->weights),
                   has_bias ? add_constant(graph, graph.values[node.inputs[kBias]].name, bias.reshape(shape.first(1)))
                            : add_constant(graph, name + ":bias", Tensor::full(shape.first(1), 0, DType::Float32))};
    found->arguments["filter_shape"] = std::ranges::to<std::vector>(shape);
    define(graph, node, found->type, std::move(found->arguments));
  }
}

}  // namespace doppio::graph
