#include "doppio/cli/commands.h"
#include "doppio/op/reference.h"
#include "doppio/ops/registry.h"

namespace doppio::cli {

int list_operators(const std::string& name) {
  if (!name.empty()) {
    fmt::print("{}", reference_of(operators(), name));
    return 0;
  }
  for (const std::string& type : operators().names()) {
    const auto op = operators().sample(type);
    fmt::print("{:<9} {}\n", op->schema().is_host_only() ? "host" : "cpu, cuda", signature_of(type, op->schema()));
  }
  return 0;
}

}  // namespace doppio::cli
