// The blobs that an operator touches through the nets in its attributes.
#pragma once

#include "doppio/op/registry.h"

namespace doppio::graph {

struct Captures {
  /// Read before the body writes them, so they must exist.
  std::vector<std::string> reads;
  /// Perhaps written, and visible afterwards.
  std::vector<std::string> writes;
  /// Perhaps written, and visible afterwards only if they existed before.
  std::vector<std::string> updates;
};

/// Empty for an operator that has no bodies, or that cannot be built.
Captures captures_of(const OperatorDef& op, const Registry& registry);

/// The first operator, by position, that reads a blob which no earlier one writes and which is not `known`.
std::optional<std::pair<size_t, std::string>> first_outside_read(const NetDef& net, const Registry& registry,
                                                                 FunctionRef<bool(const std::string&)> known);

}  // namespace doppio::graph
