#include "doppio/graph/passes/editing.h"
#include "doppio/graph/passes/passes.h"

namespace doppio::graph {

void fuse_prologues(Graph& graph) {
  Merger merger(graph);
  for (Node& node : graph.nodes) {
    if (!is_pointwise(node)) continue;
    Node* const affine = merger.private_writer(node.inputs[kImage]);
    if (affine == nullptr || affine->op->type != "AffineRelu" || has_channels_last(*affine) != has_channels_last(node))
      continue;
    const auto fits = [&](ValueId id) {
      const Tensor vector = float_constant(graph, id);
      return vector.defined() && vector.count() == filter_shape(node)[1];
    };
    if (!fits(affine->inputs[1]) || !fits(affine->inputs[2])) continue;
    node.inputs[kImage] = affine->inputs[0];
    node.inputs.insert(node.inputs.begin() + kBias + 1, affine->inputs.begin() + 1, affine->inputs.end());
    node.absorb(std::exchange(*affine, {}));
    redefine(graph, node, {{"prologue", 1}});
  }
}

}  // namespace doppio::graph
