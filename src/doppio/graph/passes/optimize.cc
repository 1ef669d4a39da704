#include "doppio/graph/passes/passes.h"

namespace doppio::graph {

void optimize(Graph& graph, const Target& target, Evaluate evaluate) {
  const DType dtype = layer_dtype(target.precision);
  remove_dead_code(graph);
  fold_constants(graph, evaluate);
  drop_identities(graph);
  find_layers(graph);
  fold_affine(graph);
  fuse_epilogues(graph);
  fuse_prologues(graph);
  merge_shuffles(graph);
  batch_lookups(graph);
  merge_pyramids(graph);
  if (target.device.is_gpu()) pad_channels(graph, 16 / item_size(dtype));
  if (dtype != DType::Float32) narrow_layers(graph, dtype);
  remove_dead_code(graph);
  propagate_layouts(graph);
  fold_constants(graph, evaluate);
  remove_dead_code(graph);
  if (target.device.is_gpu()) keep_counts(graph);
  pack_weights(graph, target.device);
  place_constants(graph, target.device);
}

}  // namespace doppio::graph
