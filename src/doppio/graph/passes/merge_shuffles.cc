#include "doppio/graph/passes/editing.h"
#include "doppio/graph/passes/passes.h"

namespace doppio::graph {

void merge_shuffles(Graph& graph) {
  Merger merger(graph);
  for (Node& node : graph.nodes) {
    if (node.op->type != "ChannelShuffle") continue;
    Node* const join = merger.private_writer(node.inputs[0]);
    if (join == nullptr || join->op->type != "Concat" ||
        argument<int64_t>(node, "group", 1) != std::ssize(join->inputs))
      continue;
    Arguments arguments = join->op->arguments;
    arguments["shuffled_axis"] = has_channels_last(node) ? -1 : 1;
    merger.merge(*join, node);
    define(graph, node, "Interleave", std::move(arguments));
  }
}

}  // namespace doppio::graph
