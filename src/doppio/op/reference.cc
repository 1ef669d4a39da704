#include "doppio/op/reference.h"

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

std::string signature_of(std::string_view name, const Schema& schema) {
  return text("{}({}){}{}", name, port_list(schema.inputs()), schema.outputs().empty() ? "" : " -> ",
              port_list(schema.outputs()));
}

std::string reference_of(const Registry& registry, std::string_view name) {
  const std::unique_ptr<Operator> op = registry.sample(name);
  const Schema& schema = op->schema();
  std::string out = text("{}\n\n{}\n\n", signature_of(name, schema), registry.doc(name));
  if (schema.shared_dtypes() != AllTypes{}) out += text("Dtypes: {}.\n", schema.shared_dtypes());
  out += schema.is_host_only() ? "Runs on the host only.\n" : "Runs on the CPU and CUDA.\n";
  if (op->has_gradient()) out += "Has a gradient.\n";
  if (!schema.attributes().empty()) out += '\n';
  for (const auto& [attribute, doc, description, required] : schema.attributes()) {
    const std::string value = required                            ? "; required"
                              : description.default_value.empty() ? ""
                                                                  : "; default " + description.default_value;
    out += text("- {} ({}{}): {}\n", attribute, description.type, value, doc);
  }
  return out;
}

}  // namespace doppio
