#include "doppio/op/registry.h"

namespace doppio {
namespace {

std::string port_list(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  for (const Port& port : ports) {
    const std::string name = text("{}{}", port.name, port.most > 1 ? "..." : "");
    names.push_back(port.least == 0 ? text("[{}]", name) : name);
  }
  return joined(names);
}

}  // namespace

void Registry::add(std::string name, Entry entry) {
  require(!has(name), "operator {} is already registered", name);
  entries_.emplace(std::move(name), entry);
}

const Registry::Entry& Registry::at(std::string_view name) const {
  const auto found = entries_.find(name);
  require(found != entries_.end(), "operator {} is not supported", name);
  return found->second;
}

std::string signature_of(std::string_view name, const Schema& schema) {
  return text("{}({}) -> {}", name, port_list(schema.inputs()), port_list(schema.outputs()));
}

std::string reference_of(const Registry& registry, std::string_view name) {
  const Registry::Entry& entry = registry.at(name);
  const std::unique_ptr<Operator> op = entry.make(nullptr);
  const Schema& schema = op->schema();
  std::string out = text("{}\n\n{}\n\n", signature_of(name, schema), entry.doc);
  if (schema.shared_dtypes() != AllTypes{}) out += text("Dtypes: {}.\n", schema.shared_dtypes());
  out += schema.is_host_only() ? "Runs on the host only.\n" : "Runs on the CPU and CUDA.\n";
  if (!schema.attributes().empty()) out += "\n";
  for (const auto& [attribute, doc, description, required] : schema.attributes()) {
    const std::string value = required                            ? "; required"
                              : description.default_value.empty() ? ""
                                                                  : "; default " + description.default_value;
    out += text("- {} ({}{}): {}\n", attribute, description.type, value, doc);
  }
  return out;
}

}  // namespace doppio
