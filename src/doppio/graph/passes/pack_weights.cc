#include "doppio/base/integers.h"
#include "doppio/base/progress.h"
#include "doppio/dnn/layer.h"
#include "doppio/graph/passes/editing.h"
#include "doppio/graph/passes/passes.h"

namespace doppio::graph {

void pack_weights(Graph& graph, Device device) {
  // Layers that share weights, as the steps of an unrolled net do, share the packed ones.
  std::map<CacheKey, std::pair<std::weak_ptr<Storage>, Tensor>> packed;
  Progress progress("packing weights", std::ranges::count_if(graph.nodes, is_layer));
  for (const Node& node : graph.nodes) {
    if (!is_layer(node)) continue;
    Blob& blob = graph.values[node.inputs[kWeights]].constant;
    const Tensor& weights = blob.tensor();
    const auto groups = argument<int64_t>(node, "group", 1);
    auto& [source, result] = packed[CacheKey() << address_of(weights.raw()) << weights << groups];
    if (source.expired()) {
      source = weights.shared_storage();
      result = dnn::pack_weights(weights, groups, device);
    }
    blob = result;
    progress.advance();
  }
}

}  // namespace doppio::graph
