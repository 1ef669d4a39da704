#pragma once

#include "doppio/exec/executor.h"
#include "doppio/op/workspace.h"

namespace doppio {

/// A net built on a workspace. It writes every blob that it names, and keeps those blobs alive.
class Net {
 public:
  /// Each operator runs where its device option says, unless `target` overrides them all.
  /// The blobs that the net reads must exist.
  Net(NetDef definition, Workspace& workspace, std::optional<Target> target = {});
  /// A net of one operator.
  Net(OperatorDef definition, Workspace& workspace, std::optional<Target> target = {});

  void run() { executor_.run(); }

 private:
  Net(const std::shared_ptr<const NetDef>& net, Workspace& workspace, std::optional<Target> target);

  std::vector<std::shared_ptr<Blob>> blobs_;
  Executor executor_;
};

}  // namespace doppio
