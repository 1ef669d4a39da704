#include "doppio/exec/inspect.h"

#include <set>

#include "doppio/ops/registry.h"

namespace doppio {
namespace {

struct Usage {
  int64_t count = 0;
  std::string place = "unsupported";
  std::set<std::string> ignored;
};

}  // namespace

Inspection inspect(const Program& program, Device device) {
  constexpr size_t kListed = 64;
  const graph::Graph& graph = program.graph;
  std::map<std::string, Usage> by_type;
  std::string invalid;
  for (const graph::Node& node : graph.nodes) {
    const OperatorDef& definition = *node.op;
    Usage& usage = by_type[definition.type];
    ++usage.count;
    if (!operators().has(definition.type)) continue;
    try {
      const auto op = operators().make(definition);
      op->schema().check_arity();
      usage.place = op->schema().is_host_only() && device.is_gpu() ? "host" : to_string(device);
      for (const std::string& name : op->schema().unread_arguments()) usage.ignored.insert(name);
    } catch (const Error& error) {
      usage.place = "invalid";
      invalid += text("invalid: {}: {}\n", label_of(*graph.net, node.position), error.what());
    }
  }

  std::string report = text("{}: {} operators", label_of(*graph.net), graph.nodes.size());
  if (const size_t dead = graph.net->operators.size() - graph.nodes.size(); dead > 0) {
    report += text(", and {} that the outputs do not need", dead);
  }
  report += text("\ninputs:  {}\noutputs: {}\nweights: {}\n\n", joined(graph.names_of(program.inputs), kListed),
                 joined(graph.names_of(graph.outputs), kListed), graph.free_values().size() - program.inputs.size());
  report += text("{:<24} {:>6}  {:<12} {}\n", "operator", "count", "runs on", "ignored arguments");
  for (const auto& [type, usage] : by_type) {
    report += text("{:<24} {:>6}  {:<12} {}", type, usage.count, usage.place, joined(usage.ignored));
    report.erase(report.find_last_not_of(' ') + 1) += '\n';
  }
  const graph::Unsupported unsupported = program.unsupported();
  const std::string problems =
      invalid + (unsupported.empty() ? "" : text("unsupported operators: {}\n", unsupported.list()));
  return {problems.empty() ? report : text("{}\n{}", report, problems), problems.empty()};
}

}  // namespace doppio
