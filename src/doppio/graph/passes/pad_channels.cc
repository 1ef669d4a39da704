#include <ranges>

#include "doppio/base/integers.h"
#include "doppio/graph/passes/editing.h"
#include "doppio/graph/passes/passes.h"
#include "doppio/tensor/copy.h"

namespace doppio::graph {
namespace {

void pad_constant(Graph& graph, ValueId id, int axis, int64_t size) {
  const Tensor before = graph.values[id].constant.tensor();
  const Tensor padded = Tensor::full(before.shape().with(axis, size), 0, before.dtype());
  copy(padded.slice(axis, 0, before.size(axis)), before);
  graph.values[id].constant = padded;
}

void pad_layer(Graph& graph, Node& node, int axis, int64_t size) {
  Arguments changed;
  if (is_depthwise(node)) changed["group"] = size;
  const Dims shape = filter_shape(node).with(axis, size);
  changed["filter_shape"] = std::ranges::to<std::vector>(shape);
  pad_constant(graph, node.inputs[kWeights], axis, size);
  if (axis == 0) pad_constant(graph, node.inputs[kBias], 0, size);
  redefine(graph, node, std::move(changed));
}

/// The convolutions through which the channels that `reader` takes pass unseen, back to the one that makes them.
std::vector<Node*> private_chain(const Merger& merger, const Node& reader) {
  std::vector<Node*> chain;
  for (const Node* next = &reader;; next = chain.back()) {
    Node* const node = merger.private_writer(next->inputs[kImage]);
    if (node == nullptr || node->op->type != "FusedConv" || has_residual(*node) ||
        has_channels_last(*node) != has_channels_last(reader) || filter_shape(*node)[0] != filter_shape(reader)[1]) {
      return {};
    }
    chain.push_back(node);
    if (!is_depthwise(*node)) return is_ungrouped(*node) ? chain : std::vector<Node*>();
  }
}

}  // namespace

void pad_channels(Graph& graph, int64_t multiple) {
  const Merger merger(graph);
  for (Node& node : graph.nodes) {
    if (!is_ungrouped(node) || argument(node, "prologue", false) || filter_shape(node)[1] % multiple == 0) continue;
    const int64_t channels = round_up(filter_shape(node)[1], multiple);
    const std::vector<Node*> chain = private_chain(merger, node);
    for (Node* earlier : chain) pad_layer(graph, *earlier, 0, channels);
    if (!chain.empty()) pad_layer(graph, node, 1, channels);
  }
}

}  // namespace doppio::graph
