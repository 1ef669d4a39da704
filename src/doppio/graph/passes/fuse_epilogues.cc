#include "doppio/graph/passes/editing.h"
#include "doppio/graph/passes/passes.h"

namespace doppio::graph {
namespace {

/// For each value, the longest chain of operators that leads to it.
std::vector<size_t> depths_of(const Graph& graph) {
  std::vector<size_t> depths(graph.values.size());
  for (const Node& node : graph.nodes) {
    size_t deepest = 0;
    for (const ValueId id : node.inputs) deepest = std::max(deepest, depths[id]);
    for (const ValueId id : node.outputs) depths[id] = deepest + 1;
  }
  return depths;
}

void fuse_residual(Graph& graph, Merger& merger, Node& sum, const std::vector<size_t>& depths) {
  // The longer branch takes the sum, so that the shorter one can run beside it.
  const size_t longer = depths[sum.inputs[1]] > depths[sum.inputs[0]] ? 1 : 0;
  for (const size_t branch : {longer, 1 - longer}) {
    Node* const layer = merger.private_writer(sum.inputs[branch]);
    if (layer == nullptr || !is_layer(*layer) || has_epilogue(*layer)) continue;
    const std::string type = sum.op->type;
    layer->inputs.push_back(sum.inputs[1 - branch]);
    merger.merge(*layer, sum);
    return redefine(graph, sum, {{"residual", type}});
  }
}

void fuse_relu(Graph& graph, Merger& merger, Node& relu) {
  Node* const earlier = merger.private_writer(relu.inputs[0]);
  if (earlier == nullptr || !(is_layer(*earlier) || earlier->op->type == "AffineChannel")) return;
  merger.merge(*earlier, relu);
  is_layer(relu) ? redefine(graph, relu, {{"relu", 1}}) : define(graph, relu, "AffineRelu", relu.op->arguments);
}

}  // namespace

void fuse_epilogues(Graph& graph) {
  const std::vector<size_t> depths = depths_of(graph);
  Merger merger(graph);
  for (Node& node : graph.nodes) {
    const std::string& type = node.op->type;
    if (type == "Relu") {
      fuse_relu(graph, merger, node);
    } else if (node.inputs.size() == 2 && (type == "Sum" || (type == "Add" && !argument(node, "broadcast", false)))) {
      fuse_residual(graph, merger, node, depths);
    }
  }
}

}  // namespace doppio::graph
