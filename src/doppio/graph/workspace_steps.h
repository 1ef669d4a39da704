#pragma once

#include <deque>

#include "doppio/base/function_ref.h"
#include "doppio/op/definition.h"

namespace doppio::graph {

/// The operators that run for a net in a workspace. Two are fused only where the second overwrites the first's
/// result, so that every blob ends with the value that the net gives it.
class WorkspaceSteps {
 public:
  struct Item {
    const OperatorDef* op;
    size_t position;  ///< of the net's operator that errors name
  };

  /// The net must outlive it. `is_on_gpu` tells where an operator runs.
  WorkspaceSteps(const NetDef& net, FunctionRef<bool(const OperatorDef&)> is_on_gpu);

  const std::vector<Item>& items() const { return items_; }

 private:
  void add_made(OperatorDef op, size_t position) { items_.push_back({&made_.emplace_back(std::move(op)), position}); }

  std::deque<OperatorDef> made_;
  std::vector<Item> items_;
};

}  // namespace doppio::graph
