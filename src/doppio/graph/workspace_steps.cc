#include "doppio/graph/workspace_steps.h"

#include "doppio/base/ranges.h"

namespace doppio::graph {
namespace {

using Names = std::vector<std::string>;

std::optional<OperatorDef> fused(const OperatorDef& first, const OperatorDef& second) {
  const DeviceOption &a = first.device_option, &b = second.device_option;
  if (first.outputs.empty() || a.type != b.type || a.index != b.index) return std::nullopt;
  const std::string& result = first.outputs[0];
  if (second.outputs != Names{result} || std::ranges::count(first.outputs, result) != 1) return std::nullopt;

  const bool rectifies = second.type == "Relu" && second.inputs == Names{result};
  const bool masks = second.type == "ReluGradient" && second.inputs.size() == 2 && second.inputs[0] != result &&
                     second.inputs[1] == result;
  if (rectifies && (first.type == "SpatialBN" || first.type == "Sum"))
    return OperatorDef{first.type + "Relu", first.inputs, first.outputs, first.arguments, a};
  if (masks && first.type == "Sum" && first.inputs.size() == 2)
    return OperatorDef{"ReluGradientOfSum", {first.inputs[0], first.inputs[1], second.inputs[0]}, first.outputs, {}, a};
  return std::nullopt;
}

/// Nothing waits for the filter's gradient until the update, so a graph can run it beside the rest of the backward
/// pass.
bool can_split_off_input_gradient(const OperatorDef& op) {
  const auto no_bias = op.arguments.find("no_bias");
  const bool has_bias = no_bias == op.arguments.end() || no_bias->second == Argument(0);
  const auto is_unique = [&](const std::string& name) {
    return !contains(op.inputs, name) && std::ranges::count(op.outputs, name) == 1;
  };
  return op.type == "ConvGradient" && op.outputs.size() == (has_bias ? 3 : 2) &&
         std::ranges::all_of(op.outputs, is_unique);
}

}  // namespace

WorkspaceSteps::WorkspaceSteps(const NetDef& net, FunctionRef<bool(const OperatorDef&)> is_on_gpu) {
  for (size_t i = 0; i < net.operators.size(); ++i) {
    const OperatorDef& op = net.operators[i];
    if (auto both = i + 1 < net.operators.size() ? fused(op, net.operators[i + 1]) : std::nullopt) {
      add_made(std::move(*both), i++);
    } else if (can_split_off_input_gradient(op) && is_on_gpu(op)) {
      add_made({"ConvInputGradient", op.inputs, {op.outputs.back()}, op.arguments, op.device_option}, i);
      add_made({op.type, op.inputs, {op.outputs.begin(), op.outputs.end() - 1}, op.arguments, op.device_option}, i);
    } else {
      items_.push_back({&op, i});
    }
  }
}

}  // namespace doppio::graph
