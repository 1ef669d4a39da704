#include "doppio/op/definition.h"

#include <algorithm>
#include <array>

#include "doppio/base/check.h"

namespace doppio {

std::string label_of(const NetDef& net) {
  if (!net.origin.empty()) return net.origin;
  return net.name.empty() ? "net" : text("net \"{}\"", net.name);
}

std::string label_of(const NetDef& net, size_t index) {
  const OperatorDef& op = net.operators[index];
  const std::string output = op.outputs.empty() ? "" : text(" -> \"{}\"", op.outputs[0]);
  return text("{}: operator {} ({}{})", label_of(net), index, op.type, output);
}

bool has_bodies(const OperatorDef& op) {
  return std::ranges::any_of(op.arguments, [](const auto& entry) {
    return std::holds_alternative<std::shared_ptr<const NetDef>>(entry.second);
  });
}

std::string_view kind_of(const Argument& argument) {
  static constexpr std::array<std::string_view, std::variant_size_v<Argument>> kKinds = {
      "an empty list",    "an integer",       "a float",           "a string", "a list of integers",
      "a list of floats", "a list of floats", "a list of strings", "a net"};
  return kKinds[argument.index()];
}

}  // namespace doppio
