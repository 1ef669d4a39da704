#include "doppio/exec/explain.h"

namespace doppio {
namespace {

std::string origin_of(const graph::Graph& graph, const graph::Node& node) {
  constexpr size_t kListed = 6;
  if (node.op->type == "Convert") {
    std::vector<std::string> changes;
    for (const auto& [name, value] : node.op->arguments) changes.push_back(std::get<std::string>(value));
    return text("  [to {}]", joined(changes));
  }
  if (node.absorbed.empty()) return "";
  std::vector<size_t> positions = node.absorbed;
  positions.push_back(node.position);
  std::ranges::sort(positions);
  std::vector<std::string> types(positions.size());
  std::ranges::transform(positions, types.begin(),
                         [&](size_t position) { return graph.net->operators[position].type; });
  return text("  [{}]", joined(types, kListed));
}

}  // namespace

std::string explain_steps(const graph::Graph& graph, const Session& session, Device device) {
  constexpr size_t kListed = 8;
  std::string out;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const graph::Node& node = graph.nodes[i];
    out += text("{:>5} {:<7} {}({}) -> {}{}\n", node.position, session.falls_back()[i] ? "host" : to_string(device),
                node.op->type, joined(node.op->inputs, kListed), joined(node.op->outputs, kListed),
                origin_of(graph, node));
  }
  for (const plan::Stretch& stretch : session.stretches()) {
    const std::span<const graph::Node> nodes = stretch.segment().nodes;
    const plan::Plan* const plan = stretch.latest_plan();
    out += text("plan for {} steps from operator {}: {}\n", nodes.size(), nodes.front().position,
                plan != nullptr ? plan->describe() : "none until it has run");
  }
  return out;
}

}  // namespace doppio
