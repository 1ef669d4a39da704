#include <set>

#include "doppio/graph/passes/editing.h"
#include "doppio/graph/passes/passes.h"

namespace doppio::graph {
namespace {

class Layouts {
 public:
  explicit Layouts(Graph& graph) : graph_(graph) {}

  void run() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      const bool convolves = node.op->type == "FusedConv" && !has_channels_last(node);
      const bool converts = node.op->type == "Convert";
      if (convolves && !channels_last_.contains(node.inputs[kImage])) {
        node.inputs[kImage] = relaid(node.inputs[kImage], node.position, "channels_last");
        channels_last_.insert(node.inputs[kImage]);
        redefine(graph_, node);
      }
      // A sum that broadcasts may have the layout of either term, which costs at most a needless conversion.
      const bool pools_regions = node.op->type.contains("RoIAlign") || node.op->type == "RoIPool";
      const bool makes_channels_last = (pools_regions || node.op->type == "ConvTranspose") &&
                                       operator_of(node)->schema().is_pure() && !has_channels_last(node);
      if (convolves || makes_channels_last ||
          ((converts || follows_its_inputs(node)) && channels_last_.contains(node.inputs[0])))
        channels_last_.insert(node.outputs[0]);
      if (node.op->type == "Split" && channels_last_.contains(node.inputs[0]))
        channels_last_.insert_range(node.outputs);
      if (converts) conversions_[node.outputs[0]] = graph_.nodes.size();
      graph_.nodes.push_back(std::move(node));
    }
    twins_.clear();
    const std::vector<size_t> reads = count_reads(graph_);
    for (ValueId& id : graph_.outputs) {
      if (reads[id] > 1) conversions_.erase(id);
      if (channels_last_.contains(id)) id = relaid(id, graph_.nodes.back().position, "contiguous");
    }
  }

 private:
  /// The value in another layout. A conversion that makes it changes the layout too.
  ValueId relaid(ValueId id, size_t position, const std::string& layout) {
    if (const auto conversion = conversions_.find(id); conversion != conversions_.end()) {
      redefine(graph_, graph_.nodes[conversion->second], {{"layout", layout}});
      return id;
    }
    const auto [twin, added] = twins_.try_emplace(id);
    if (added) {
      twin->second = add_value(graph_, text("{}:{}", graph_.values[id].name, layout));
      graph_.nodes.push_back(make_conversion(graph_, position, id, twin->second, {{"layout", layout}}));
    }
    return twin->second;
  }

  Graph& graph_;
  std::set<ValueId> channels_last_;
  std::map<ValueId, size_t> conversions_;
  std::map<ValueId, ValueId> twins_;
};

}  // namespace

void propagate_layouts(Graph& graph) { Layouts(graph).run(); }

}  // namespace doppio::graph
