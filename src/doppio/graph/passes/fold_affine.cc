#include <cmath>

#include "doppio/dnn/channels.kernel.h"
#include "doppio/graph/passes/editing.h"
#include "doppio/graph/passes/passes.h"
#include "doppio/kernels/launch.h"
#include "doppio/ops/elementwise/broadcast.h"

namespace doppio::graph {
namespace {

using Vector = std::vector<float>;

/// Where a value's channels are.
struct Channels {
  int64_t count;
  bool last;
  std::optional<int> rank;

  bool lie_like(const Channels& other) const { return count == other.count && (last == other.last || rank == 2); }
};

/// x * scale + shift, by channel.
struct Affine {
  Vector scale;
  Vector shift;

  /// Folding something infinite would spread NaN.
  bool is_finite() const {
    const auto finite = [](float value) { return std::isfinite(value); };
    return std::ranges::all_of(scale, finite) && std::ranges::all_of(shift, finite);
  }
  Vector operator()(Vector values) const {
    for (size_t i = 0; i < values.size(); ++i) values[i] = values[i] * scale[i] + shift[i];
    return values;
  }
};

/// The inputs after the first, if they are `count` constant vectors of one length.
std::vector<Vector> parameters_of(const Graph& graph, const Node& node, size_t count) {
  std::vector<Vector> vectors;
  for (size_t i = 1; i < node.inputs.size(); ++i) {
    const Tensor tensor = float_constant(graph, node.inputs[i]);
    if (!tensor.defined() || (i > 1 && tensor.count() != std::ssize(vectors[0]))) return {};
    vectors.push_back(tensor.to_vector<float>());
  }
  return vectors.size() == count ? vectors : std::vector<Vector>();
}

std::optional<Affine> normalization_of(const Graph& graph, const Node& node) {
  const bool normalizes = node.op->type == "SpatialBN" && argument(node, "is_test", false);
  if (!normalizes && node.op->type != "AffineChannel") return std::nullopt;
  const std::vector<Vector> given = parameters_of(graph, node, normalizes ? 4 : 2);
  if (given.empty()) return std::nullopt;
  Affine affine{given[0], given[1]};
  for (size_t i = 0; normalizes && i < affine.scale.size(); ++i) {
    affine.scale[i] /= std::sqrt(given[3][i] + argument(node, "epsilon", 1e-5F));
    affine.shift[i] -= affine.scale[i] * given[2][i];
  }
  return affine;
}

/// Whether the constant has one value, or one for each channel, whatever rank the image may have.
bool varies_only_by_channel(const Node& node, const View& constant, const Channels& channels) {
  const auto broadcast = attributes_of<ops::Broadcast>(node);
  for (int rank = channels.rank.value_or(2); rank <= channels.rank.value_or(5); ++rank) {
    const View image(nullptr, DType::Float32, Dims::filled(rank, 1).with(channels.last ? rank - 1 : 1, channels.count));
    try {
      broadcast.aligned(image, constant).expand(image.shape());
    } catch (const Error&) {
      return false;
    }
  }
  return true;
}

/// For Mul or Add of the input at `image` and a constant.
std::optional<Affine> arithmetic_of(const Graph& graph, const Node& node, size_t image, const Channels& channels) {
  const Tensor constant = float_constant(graph, node.inputs[1 - image]);
  if (!constant.defined() || (image == 1 && argument(node, "broadcast", false)) ||
      !varies_only_by_channel(node, constant, channels)) {
    return std::nullopt;
  }
  Affine affine{Vector(channels.count, 1), Vector(channels.count, 0)};
  (node.op->type == "Mul" ? affine.scale : affine.shift) =
      constant.reshape({-1}).expand({channels.count}).to_vector<float>();
  return affine;
}

std::optional<Channels> channels_from(const Graph& graph, const Node& node) {
  if (node.op->type == "AffineChannel") {
    const std::optional<Affine> affine = normalization_of(graph, node);
    return affine ? std::optional(Channels{std::ssize(affine->scale), has_channels_last(node)}) : std::nullopt;
  }
  if (!is_layer(node) || has_epilogue(node)) return std::nullopt;
  const Tensor& weights = graph.values[node.inputs[kWeights]].constant.stored_tensor();
  if (node.op->type == "FusedConv") return Channels{weights.size(0), has_channels_last(node), weights.rank()};
  const int64_t axis = argument(node, "matrix", false) ? 1 : argument<int64_t>(node, "axis", 1);
  return axis >= 1 && axis < kMaxRank ? std::optional(Channels{weights.size(0), true, axis + 1}) : std::nullopt;
}

void set_parameters(Graph& graph, Node& node, const Affine& affine) {
  const std::string name = graph.values[node.outputs[0]].name;
  node.inputs = {node.inputs[0], add_constant(graph, name + ":scale", Tensor::of(affine.scale)),
                 add_constant(graph, name + ":shift", Tensor::of(affine.shift))};
  define(graph, node, "AffineChannel", {{"order", has_channels_last(node) ? "NHWC" : "NCHW"}});
}

/// A layer's weights and bias are constants of its own.
void fold_into(Graph& graph, Node& node, const Affine& affine) {
  if (!is_layer(node)) {
    Affine both = *normalization_of(graph, node);
    std::ranges::transform(both.scale, affine.scale, both.scale.begin(), std::multiplies());
    return set_parameters(graph, node, {both.scale, affine(both.shift)});
  }
  Blob& bias = graph.values[node.inputs[kBias]].constant;
  bias = Tensor::of(affine(bias.tensor().to_vector<float>()));
  if (std::ranges::count(affine.scale, 1) < std::ssize(affine.scale)) {
    Blob& weights = graph.values[node.inputs[kWeights]].constant;
    const Tensor& before = weights.tensor();
    const Tensor scaled = Tensor::empty_in_order(before.shape(), before.axis_order(), DType::Float32);
    const Tensor zeros = Tensor::full(before.shape().first(1), 0, DType::Float32);
    kernels::launch(
        {}, dnn::ScaleAndShift{scaled.unsqueeze(0), before.unsqueeze(0), Tensor::of(affine.scale), zeros, false});
    weights = scaled;
  }
  redefine(graph, node);
}

}  // namespace

void fold_affine(Graph& graph) {
  Merger merger(graph);
  for (Node& node : graph.nodes) {
    const bool is_arithmetic = node.op->type == "Mul" || node.op->type == "Add";
    std::optional<Affine> affine = normalization_of(graph, node);
    if (!is_arithmetic && !(affine && affine->is_finite())) continue;
    if (affine) set_parameters(graph, node, *affine);

    const size_t image = is_arithmetic && !graph.values[node.inputs[0]].constant.empty() ? 1 : 0;
    Node* const earlier = merger.private_writer(node.inputs[image]);
    const std::optional<Channels> channels = earlier != nullptr ? channels_from(graph, *earlier) : std::nullopt;
    if (!channels || (affine && !channels->lie_like(*channels_from(graph, node)))) continue;
    if (is_arithmetic) affine = arithmetic_of(graph, node, image, *channels);
    if (!affine || !affine->is_finite()) continue;
    merger.merge(*earlier, node);
    fold_into(graph, node, *affine);
  }
}

}  // namespace doppio::graph
