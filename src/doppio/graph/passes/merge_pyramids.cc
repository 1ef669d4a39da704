#include "doppio/graph/passes/editing.h"
#include "doppio/graph/passes/passes.h"
#include "doppio/ops/detection/roi_align.kernel.h"

namespace doppio::graph {
namespace {

void split_collecting_from_distributing(Graph& graph) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (node.op->type == "CollectAndDistributeFpnRpnProposals") {
      Node& collect = graph.nodes.emplace_back(Node{node.op, node.position, node.inputs, {node.outputs[0]}});
      define(graph, collect, "CollectRpnProposals", node.op->arguments);
      node.inputs = collect.outputs;
      node.outputs.erase(node.outputs.begin());
      define(graph, node, "DistributeFpnProposals", node.op->arguments);
    }
    graph.nodes.push_back(std::move(node));
  }
}

/// `restore` is a BatchPermutation. What it replaces is left for dead code, since other nodes may read it too.
void try_merging(const Graph& graph, const std::vector<const Node*>& writers, Node& restore) {
  const Node* const join = writers[restore.inputs[0]];
  const Node* const distribute = writers[restore.inputs[1]];
  if (join == nullptr || distribute == nullptr || join->op->type != "Concat" ||
      distribute->op->type != "DistributeFpnProposals" || argument<int64_t>(*join, "axis", 1) != 0 ||
      argument(*join, "add_axis", false) || restore.inputs[0] != join->outputs[0] ||
      restore.inputs[1] != distribute->outputs.back() || join->inputs.size() + 1 != distribute->outputs.size() ||
      join->inputs.size() > ops::RoIAlignKernel::kMostLevels) {
    return;
  }
  Node merged{
      restore.op, restore.position, distribute->inputs, restore.outputs, {distribute->position, join->position}};
  std::optional<Arguments> shared;
  std::vector<float> scales;
  for (size_t level = 0; level < join->inputs.size(); ++level) {
    const Node* const align = writers[join->inputs[level]];
    const bool aligns = align != nullptr && (align->op->type == "RoIAlign" || align->op->type == "RoIAlignRotated");
    if (!aligns || align->inputs[1] != distribute->outputs[level]) return;
    Arguments arguments = read_arguments(*align);
    arguments.erase("spatial_scale");
    arguments["rotated"] = int64_t{align->op->type == "RoIAlignRotated"};
    if (shared && arguments != shared) return;
    shared = arguments;
    scales.push_back(argument(*align, "spatial_scale", 1.0F));
    merged.inputs.push_back(align->inputs[0]);
    merged.absorb(*align);
  }
  shared->merge(read_arguments(*distribute));
  shared->emplace("scales", std::move(scales));
  define(graph, merged, "PyramidRoIAlign", *std::move(shared));
  restore = std::move(merged);
}

}  // namespace

void merge_pyramids(Graph& graph) {
  split_collecting_from_distributing(graph);
  std::vector<const Node*> writers(graph.values.size());
  for (Node& node : graph.nodes) {
    if (node.op->type == "BatchPermutation") try_merging(graph, writers, node);
    for (const ValueId id : node.outputs) writers[id] = &node;
  }
  remove_dead_code(graph);
}

}  // namespace doppio::graph
