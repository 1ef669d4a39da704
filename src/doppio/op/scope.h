// What an operator that runs nets gets from the executor.
#pragma once

#include <functional>
#include <memory>

#include "doppio/op/definition.h"
#include "doppio/op/workspace.h"

namespace doppio {

/// A net that is an operator's attribute.
struct Body {
  /// How it sees the blobs around the operator.
  enum Scoping : uint8_t {
    Shared,       ///< it reads and writes them all, and adds its own to them
    SharedFirst,  ///< the same, and it always runs before the operator's other bodies
    Nested,       ///< it reads and writes those that exist, but its external inputs and new blobs are its own
    Isolated,     ///< it sees only the operator's inputs and outputs
  };

  Scoping scoping;
  std::shared_ptr<const NetDef> net;
  std::function<void()> run;
};

/// The argument of an operator's `prepare`, which is called once, before its first run.
struct Scope {
  const OperatorDef& definition;
  /// Holds the operator's inputs and outputs under their names.
  Workspace& workspace;
  /// Builds the body, if there is one, on a workspace that must outlive it. It inherits the operator's device.
  std::function<void(Body&, Workspace&)> build;
};

}  // namespace doppio
