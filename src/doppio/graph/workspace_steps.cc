#include "doppio/graph/workspace_steps.h"

#include <algorithm>

namespace doppio::graph {
namespace {

using Names = std::vector<std::string>;

bool on_one_device(const OperatorDef& a, const OperatorDef& b) {
  return a.device_option.type == b.device_option.type && a.device_option.index == b.device_option.index;
}

std::optional<OperatorDef> fused(const OperatorDef& first, const OperatorDef& second) {
  if (first.outputs.empty() || !on_one_device(first, second)) return std::nullopt;
  const std::string& result = first.outputs[0];
  if (second.outputs != Names{result} || std::ranges::count(first.outputs, result) != 1) return std::nullopt;

  const bool rectifies = second.type == "Relu" && second.inputs == Names{result};
  const bool masks = second.type == "ReluGradient" && second.inputs.size() == 2 && second.inputs[0] != result &&
                     second.inputs[1] == result;
  if (rectifies && (first.type == "SpatialBN" || first.type == "Sum"))
    return OperatorDef{first.type + "Relu", first.inputs, first.outputs, first.arguments, first.device_option};
  if (masks && first.type == "Sum" && first.inputs.size() == 2)
    return OperatorDef{"ReluGradientOfSum",
                       {first.inputs[0], first.inputs[1], second.inputs[0]},
                       first.outputs,
                       {},
                       first.device_option};
  return std::nullopt;
}

/// An optimiser decays all the gradients and then updates all the parameters. Maps the position of each update to that
/// of its decay, where nothing between them would notice if the decay came later.
std::map<size_t, size_t> find_decays(const NetDef& net) {
  static const Names kOptimizing{"WeightedSum", "MomentumSGDUpdate", "Iter", "AtomicIter", "LearningRate"};
  std::map<size_t, size_t> decays;
  std::map<std::string_view, size_t> last_use, last_write;
  for (size_t i = 0; i < net.operators.size(); ++i) {
    const OperatorDef& op = net.operators[i];
    if (!std::ranges::contains(kOptimizing, op.type)) {
      last_use.clear();
      continue;
    }
    const Names& in = op.inputs;
    if (op.type == "MomentumSGDUpdate" && in.size() == 4 && op.outputs == Names{in[0], in[1], in[3]} &&
        std::ranges::count(in, in[0]) == 1 && last_use.contains(in[0])) {
      const size_t position = last_use[in[0]];
      const OperatorDef& decay = net.operators[position];
      const auto is_unchanged = [&](const std::string& name) { return last_write[name] <= position; };
      const auto is_weight = [&](const std::string& name) {
        return is_unchanged(name) && !std::ranges::contains(op.outputs, name);
      };
      if (decay.type == "WeightedSum" && decay.outputs == Names{in[0]} && on_one_device(decay, op) &&
          decay.inputs.size() == 4 && decay.inputs[0] == in[0] && decay.inputs[2] == in[3] && is_unchanged(in[3]) &&
          is_weight(decay.inputs[1]) && is_weight(decay.inputs[3])) {
        decays[i] = position;
      }
    }
    for (const std::string& name : in) last_use[name] = i;
    for (const std::string& name : op.outputs) last_use[name] = last_write[name] = i;
  }
  return decays;
}

OperatorDef with_decay(OperatorDef update, const OperatorDef& decay) {
  update.type = "DecayedMomentumSGDUpdate";
  update.inputs.insert(update.inputs.end(), {decay.inputs[1], decay.inputs[3]});
  return update;
}

/// Nothing waits for the filter's gradient until the update, so a graph can run it beside the rest of the backward
/// pass.
bool can_split_off_input_gradient(const OperatorDef& op) {
  const auto no_bias = op.arguments.find("no_bias");
  const bool has_bias = no_bias == op.arguments.end() || no_bias->second == Argument(0);
  const auto is_unique = [&](const std::string& name) {
    return !std::ranges::contains(op.inputs, name) && std::ranges::count(op.outputs, name) == 1;
  };
  return op.type == "ConvGradient" && op.outputs.size() == (has_bias ? 3 : 2) &&
         std::ranges::all_of(op.outputs, is_unique);
}

}  // namespace

WorkspaceSteps::WorkspaceSteps(const NetDef& net, FunctionRef<bool(const OperatorDef&)> is_on_gpu) {
  const std::map<size_t, size_t> decays = find_decays(net);
  std::vector<bool> put_off(net.operators.size());
  for (const auto& [update, decay] : decays) put_off[decay] = true;
  for (size_t i = 0; i < net.operators.size(); ++i) {
    const OperatorDef& op = net.operators[i];
    if (put_off[i]) continue;
    if (const auto decay = decays.find(i); decay != decays.end()) {
      add_made(with_decay(op, net.operators[decay->second]), i);
    } else if (auto both = i + 1 < net.operators.size() ? fused(op, net.operators[i + 1]) : std::nullopt) {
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
