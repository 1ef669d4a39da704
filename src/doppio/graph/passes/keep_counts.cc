#include "doppio/graph/batchwise.h"
#include "doppio/graph/passes/editing.h"
#include "doppio/graph/passes/passes.h"

namespace doppio::graph {
namespace {

/// An operator that has a padded form.
struct Counted {
  std::string_view type;
  /// The inputs and outputs that have the rows. Without such inputs it starts the padding.
  std::vector<size_t> inputs, outputs;
  /// The attribute that bounds its own count, if it makes one. Without a bound the padding could be huge.
  std::string_view limit;
};

const Counted* counted_form(const Node& node) {
  static const std::vector<Counted> kForms{
      {"GenerateProposals", {}, {0, 1}, "post_nms_topN"},
      {"GenerateProposalsCPP", {}, {0, 1}, "post_nms_topN"},
      {"MPSCNNGenerateProposalsCPP", {}, {0, 1}, "post_nms_topN"},
      {"CollectRpnProposals", {}, {0}, "rpn_post_nms_topN"},
      {"BBoxTransform", {0, 1}, {0}},
      {"BoxWithNMSLimit", {0, 1}, {0, 1, 2, 4}, "detections_per_im"},
      {"RoIAlign", {1}, {0}},
      {"RoIAlignRotated", {1}, {0}},
      {"PyramidRoIAlign", {0}, {0}},
  };
  const auto found = std::ranges::find(kForms, node.op->type, &Counted::type);
  return found != kForms.end() && (found->limit.empty() || argument<int64_t>(node, found->limit, 1) > 0) ? &*found
                                                                                                         : nullptr;
}

/// A value may get a padded twin. The value itself is then trimmed from it when something needs that.
class Padding {
 public:
  explicit Padding(Graph& graph) : graph_(graph), ranks_(graph.values.size()) {}

  void run() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      const Counted* const form = counted_form(node);
      const bool padded = form != nullptr ? try_counted(node, *form) : try_rowwise(node);
      for (const ValueId id : node.inputs) trim(id, node.position);
      if (padded) define(graph_, node, (form != nullptr ? "Padded" : "") + node.op->type, node.op->arguments);
      graph_.nodes.push_back(std::move(node));
    }
    for (const ValueId id : graph_.outputs) trim(id, graph_.nodes.empty() ? 0 : graph_.nodes.back().position);
  }

 private:
  struct Twin {
    ValueId padded;
    ValueId count;
    /// Whether the padding rows say themselves that they are, as GenerateProposals' regions do.
    bool marked;
    bool trimmed = false;
  };

  void trim(ValueId id, size_t position) {
    const auto twin = twins_.find(id);
    if (twin == twins_.end() || std::exchange(twin->second.trimmed, true)) return;
    define(graph_, graph_.nodes.emplace_back(Node{nullptr, position, {twin->second.count, twin->second.padded}, {id}}),
           "Trim", {});
  }

  /// If the inputs at these positions have twins with one count, the node takes those.
  std::optional<ValueId> take_twins(Node& node, const std::vector<size_t>& positions) const {
    const auto count_at = [&](size_t i) {
      const auto twin = twins_.find(node.inputs[i]);
      return twin != twins_.end() ? std::optional(twin->second.count) : std::nullopt;
    };
    const std::optional<ValueId> count = positions.empty() ? std::nullopt : count_at(positions[0]);
    if (!count || !std::ranges::all_of(positions, [&](size_t i) { return count_at(i) == count; })) return std::nullopt;
    for (const size_t i : positions) node.inputs[i] = twins_.at(node.inputs[i]).padded;
    return count;
  }

  void add_twin(ValueId& id, ValueId count, bool marked) {
    const ValueId padded = add_value(graph_, graph_.values[id].name + ":padded");
    twins_.emplace(std::exchange(id, padded), Twin{padded, count, marked});
  }

  bool try_rowwise(Node& node) {
    const std::optional<int64_t> rank = batchwise_rank(graph_, node, ranks_);
    std::vector<size_t> variable;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (graph_.values[node.inputs[i]].constant.empty()) variable.push_back(i);
    }
    const bool any_rank = node.op->type == "Convert" || node.op->type == "AliasWithName";
    const auto has_rows = [&](size_t i) { return any_rank || ranks_[node.inputs[i]] >= 2; };
    const std::optional<ValueId> count =
        rank && std::ranges::all_of(variable, has_rows) ? take_twins(node, variable) : std::nullopt;
    if (!count) return false;
    for (ValueId& id : node.outputs) {
      ranks_[id] = *rank;
      add_twin(id, *count, false);
    }
    return true;
  }

  /// Each level's regions and scores stay padded if the regions mark their padding.
  bool take_levels(Node& node) const {
    const size_t levels = node.inputs.size() / 2;
    bool any = false;
    for (size_t i = 0; i < levels; ++i) {
      const auto twin = twins_.find(node.inputs[i]);
      any |= twin != twins_.end() && twin->second.marked && take_twins(node, {i, levels + i});
    }
    return any;
  }

  bool try_counted(Node& node, const Counted& form) {
    std::optional<ValueId> count = take_twins(node, form.inputs);
    if (form.type == "CollectRpnProposals" ? !take_levels(node) : !form.inputs.empty() && !count) return false;
    if (count) node.inputs.insert(node.inputs.begin(), *count);
    if (!form.limit.empty()) count = add_value(graph_, graph_.values[node.outputs[0]].name + ":count");
    for (const size_t i : form.outputs) {
      if (i >= node.outputs.size()) continue;
      const bool is_matrix = i == (form.type == "BoxWithNMSLimit" ? 1 : 0);
      ranks_[node.outputs[i]] = form.type.contains("RoIAlign") ? 4 : is_matrix ? 2 : 1;
      add_twin(node.outputs[i], *count, form.inputs.empty() && i == 0);
    }
    if (!form.limit.empty()) node.outputs.insert(node.outputs.begin(), *count);
    return true;
  }

  Graph& graph_;
  Ranks ranks_;
  std::map<ValueId, Twin> twins_;
};

}  // namespace

void keep_counts(Graph& graph) { Padding(graph).run(); }

}  // namespace doppio::graph
