#include <set>

#include <fmt/format.h>
#include "doppio/exec/inspect.h"
#include "doppio/ops/registry.h"

namespace doppio {
namespace {

/// Graphviz reads backslashes and HTML entities in a label, and takes only UTF-8.
std::string label_text(std::string_view name) {
  std::string out;
  for (const char letter : fmt::format("{:?}", name)) out += letter == '&' ? "&amp;" : std::string(1, letter);
  out = out.substr(1, out.size() - 2);
  // The quoting above is C's. Its escapes other than \\ and \" are shown as they are written.
  for (size_t i = 0; i + 1 < out.size(); ++i) {
    if (out[i] != '\\') continue;
    if (out[i + 1] != '\\' && out[i + 1] != '"') out.insert(i, 1, '\\');
    ++i;
  }
  return out;
}

}  // namespace

std::string to_dot(const Program& program, Device device) {
  const graph::Graph& graph = program.graph;
  std::vector<std::string> sources(graph.values.size());
  std::string out =
      "digraph net {\n  node [fontname=\"sans-serif\", shape=box, style=rounded];\n  edge [fontname=\"sans-serif\", "
      "fontsize=10];\n";
  const auto add_blob = [&](const std::string& key, graph::ValueId id) {
    out += text("  {} [label=\"{}\", shape=ellipse];\n", key, label_text(graph.values[id].name));
  };
  for (const graph::ValueId id : program.inputs) add_blob(sources[id] = text("input{}", id), id);
  for (const graph::Node& node : graph.nodes) {
    const std::string key = text("operator{}", node.position);
    const bool supported = operators().has(node.op->type);
    const bool on_host = supported && device.is_gpu() && operators().sample(node.op->type)->schema().is_host_only();
    std::string label = text("{} {}{}", node.position, label_text(node.op->type),
                             !supported ? " (unsupported)"
                             : on_host  ? " (host)"
                                        : "");
    for (const graph::ValueId id : node.inputs) {
      const std::string name = label_text(graph.values[id].name);
      if (sources[id].empty()) label += "\\n" + name;  // a weight
      if (!sources[id].empty()) out += text("  {} -> {} [label=\"{}\"];\n", sources[id], key, name);
    }
    out += text("  {} [label=\"{}\"{}];\n", key, label, !supported ? ", color=red" : on_host ? ", color=orange" : "");
    for (const graph::ValueId id : node.outputs) sources[id] = key;
  }
  for (const graph::ValueId id : graph.outputs) {
    add_blob(text("output{}", id), id);
    if (!sources[id].empty()) out += text("  {} -> output{};\n", sources[id], id);
  }
  return out + "}\n";
}

}  // namespace doppio
