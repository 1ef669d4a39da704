#include "doppio/exec/session.h"

namespace doppio {

Session::Session(const graph::Graph& graph, Target target)
    : blobs_(graph.values.size()), executor_(graph.net, {target, true}) {
  const auto dying = last_uses(graph);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const graph::Node& node = graph.nodes[i];
    const Step& step =
        has_bodies(graph.definition(node))
            ? add_with_bodies(graph, node, blobs_of(dying[i]))
            : executor_.add(node.position, {blobs_of(node.inputs), blobs_of(node.outputs), blobs_of(dying[i])},
                            nullptr);
    falls_back_.push_back(step.falls_back());
  }
}

void Session::clear() {
  for (Blob& blob : blobs_) blob.clear();
  for (Workspace& scope : scopes_) {
    for (const std::string& name : scope.names()) scope.create(name).clear();
  }
}

std::vector<Blob*> Session::blobs_of(const std::vector<graph::ValueId>& ids) {
  std::vector<Blob*> bound;
  bound.reserve(ids.size());
  for (const graph::ValueId id : ids) bound.push_back(&blobs_[id]);
  return bound;
}

/// Bodies know blobs by name, so the node runs in a workspace of its own, which its values enter and leave.
const Step& Session::add_with_bodies(const graph::Graph& graph, const graph::Node& node, std::vector<Blob*> dying) {
  Workspace& scope = scopes_.emplace_back();
  std::vector<std::pair<Blob*, const Blob*>> entering;
  std::vector<std::pair<Blob*, const Blob*>> leaving;
  entering.reserve(node.inputs.size());
  leaving.reserve(node.outputs.size());
  for (const graph::ValueId id : node.inputs) entering.emplace_back(&scope.create(graph.values[id].name), &blobs_[id]);
  for (const graph::ValueId id : node.outputs) leaving.emplace_back(&blobs_[id], &scope.create(graph.values[id].name));
  Binding named;
  for (const std::string& name : graph.definition(node).inputs) named.inputs.push_back(&scope.create(name));
  for (const std::string& name : graph.definition(node).outputs) named.outputs.push_back(&scope.create(name));

  executor_.add_moves(std::move(entering), {});
  const Step& step = executor_.add(node.position, std::move(named), &scope);
  for (const std::string& name : scope.names()) dying.push_back(&scope.create(name));
  executor_.add_moves(std::move(leaving), std::move(dying));
  return step;
}

}  // namespace doppio
