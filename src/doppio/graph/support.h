#pragma once

#include <map>

#include "doppio/op/registry.h"

namespace doppio::graph {

/// Operator types that the registry lacks, with how often each is used.
class Unsupported {
 public:
  explicit Unsupported(const Registry& registry) : registry_(registry) {}

  void check(const OperatorDef& op);
  void check(const NetDef& net);
  bool empty() const { return counts_.empty(); }
  /// As in "Foo (3 times), Bar".
  std::string list() const;
  /// Fails with all of them, if there are any.
  void raise(std::string_view place) const;

 private:
  const Registry& registry_;
  std::map<std::string, int64_t> counts_;
};

}  // namespace doppio::graph
