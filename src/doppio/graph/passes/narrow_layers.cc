#include <algorithm>
#include <cmath>

#include "doppio/graph/passes/editing.h"
#include "doppio/graph/passes/passes.h"

namespace doppio::graph {
namespace {

bool keeps_dtype(const Node& node) {
  constexpr std::array<std::string_view, 12> kOthers{"PyramidRoIAlign", "RoIAlign",  "RoIAlignRotated", "ExpandDims",
                                                     "Flatten",         "NCHW2NHWC", "NHWC2NCHW",       "Reshape",
                                                     "Shape",           "Slice",     "Squeeze",         "Transpose"};
  return follows_its_inputs(node) || std::ranges::contains(kOthers, node.op->type);
}

/// A float32 value may get a narrow twin. Whichever of the two is not computed is converted from the other.
class Narrowing {
 public:
  Narrowing(Graph& graph, DType dtype)
      : graph_(graph), dtype_(dtype), twins_(graph.values.size()), computed_narrow_(graph.values.size()) {}

  void run() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      if (is_layer(node) ? narrow_parameters(node) : keeps_dtype(node) && has_narrow_inputs(node)) {
        add_narrowed(std::move(node));
      } else {
        graph_.nodes.push_back(std::move(node));
      }
    }
  }

 private:
  static bool shares_dtype(const Port& port) { return !port.dtypes && !port.on_host; }

  /// Returns false, having done nothing, if one is too large for the dtype.
  bool narrow_parameters(const Node& layer) {
    Blob& weights = graph_.values[layer.inputs[kWeights]].constant;
    Blob& bias = graph_.values[layer.inputs[kBias]].constant;
    const auto overflows = [&](const Tensor& tensor) {
      constexpr float kLargestFloat16 = 65504;
      const Tensor dense = tensor.permute(tensor.axis_order()).contiguous();
      return std::count_if(dense.raw<float>(), dense.raw<float>() + dense.count(),
                           [](float value) { return std::abs(value) > kLargestFloat16; }) > 0;
    };
    if (dtype_ == DType::Float16 && (overflows(weights.tensor()) || overflows(bias.tensor()))) return false;
    weights = weights.tensor().to(dtype_);
    bias = bias.tensor().to(dtype_);
    return true;
  }

  bool has_narrow_inputs(const Node& node) const {
    const auto op = operator_of(node);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (shares_dtype(op->schema().input_port(i)) && !computed_narrow_[node.inputs[i]]) return false;
    }
    return true;
  }

  ValueId add_twin(ValueId id) {
    return twins_[id].emplace(add_value(graph_, text("{}:{}", graph_.values[id].name, dtype_)));
  }

  void add_conversion(size_t position, ValueId from, ValueId to, DType dtype) {
    graph_.nodes.push_back(make_conversion(graph_, position, from, to, {{"to", std::string(to_string(dtype))}}));
  }

  void add_narrowed(Node node) {
    const auto op = operator_of(node);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!shares_dtype(op->schema().input_port(i)) || (is_layer(node) && (i == kWeights || i == kBias))) continue;
      const ValueId id = node.inputs[i];
      if (!twins_[id]) add_conversion(node.position, id, add_twin(id), dtype_);
      node.inputs[i] = *twins_[id];
    }
    std::vector<ValueId> narrowed;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (shares_dtype(op->schema().output_port(i))) node.outputs[i] = add_twin(narrowed.emplace_back(node.outputs[i]));
    }
    redefine(graph_, node);
    const size_t position = graph_.nodes.emplace_back(std::move(node)).position;
    for (const ValueId id : narrowed) {
      computed_narrow_[id] = true;
      add_conversion(position, *twins_[id], id, DType::Float32);  // dead code, unless something wants float32
    }
  }

  Graph& graph_;
  DType dtype_;
  std::vector<std::optional<ValueId>> twins_;
  std::vector<bool> computed_narrow_;
};

}  // namespace

void narrow_layers(Graph& graph, DType dtype) { Narrowing(graph, dtype).run(); }

}  // namespace doppio::graph
