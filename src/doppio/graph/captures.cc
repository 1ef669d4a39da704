#include "doppio/graph/captures.h"

#include <set>

namespace doppio::graph {
namespace {

using Names = std::set<std::string>;

/// Calls `visit(position, name)` for each read of a blob that is not yet in `written`, and returns the body's updates.
Names walk(const NetDef& net, const Registry& registry, Names& written,
           FunctionRef<void(size_t, const std::string&)> visit) {
  Names updates;
  for (size_t i = 0; i < net.operators.size(); ++i) {
    const OperatorDef& op = net.operators[i];
    const Captures inner = captures_of(op, registry);
    for (const auto* reads : {&op.inputs, &inner.reads}) {
      for (const std::string& name : *reads) {
        if (!written.contains(name)) visit(i, name);
      }
    }
    written.insert_range(op.outputs);
    written.insert_range(inner.writes);
    updates.insert_range(inner.updates);
  }
  return updates;
}

}  // namespace

Captures captures_of(const OperatorDef& op, const Registry& registry) {
  if (!has_bodies(op)) return {};
  std::unique_ptr<Operator> built;
  try {
    built = registry.make(op);
  } catch (const Error&) {
    return {};  // whoever builds it to run reports the error, with its place
  }
  Names reads;
  Names writes;
  Names updates;
  Names written_first;
  for (const Body* body : built->schema().bodies()) {
    if (!body->net || body->scoping == Body::Isolated) continue;
    const bool nested = body->scoping == Body::Nested;
    const Names given =
        nested ? Names(body->net->external_inputs.begin(), body->net->external_inputs.end()) : written_first;
    Names written = given;
    updates.merge(walk(*body->net, registry, written, [&](size_t, const std::string& name) { reads.insert(name); }));
    if (nested) {
      for (const std::string& name : body->net->external_outputs) {
        if (!written.contains(name)) reads.insert(name);
      }
      std::erase_if(written, [&](const std::string& name) { return given.contains(name); });
    }
    if (body->scoping == Body::SharedFirst) written_first = written;
    (nested ? updates : writes).merge(written);
  }
  return {{reads.begin(), reads.end()}, {writes.begin(), writes.end()}, {updates.begin(), updates.end()}};
}

std::optional<std::pair<size_t, std::string>> first_outside_read(const NetDef& net, const Registry& registry,
                                                                 FunctionRef<bool(const std::string&)> known) {
  std::optional<std::pair<size_t, std::string>> first;
  Names written;
  walk(net, registry, written, [&](size_t position, const std::string& name) {
    if (!first && !known(name)) first.emplace(position, name);
  });
  return first;
}

}  // namespace doppio::graph
