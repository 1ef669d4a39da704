#include "doppio/graph/support.h"

namespace doppio::graph {

void Unsupported::check(const OperatorDef& op) {
  if (!registry_.has(op.type)) ++counts_[op.type];
  for (const auto& [name, argument] : op.arguments) {
    if (const auto* body = std::get_if<std::shared_ptr<const NetDef>>(&argument)) check(**body);
  }
}

void Unsupported::check(const NetDef& net) {
  for (const OperatorDef& op : net.operators) check(op);
}

std::string Unsupported::list() const {
  std::vector<std::string> entries;
  entries.reserve(counts_.size());
  for (const auto& [type, count] : counts_) entries.push_back(count == 1 ? type : text("{} ({} times)", type, count));
  return joined(entries);
}

void Unsupported::raise(std::string_view place) const {
  if (!empty()) fail("{}: unsupported operators: {}", place, list());
}

}  // namespace doppio::graph
