#pragma once

#include "doppio/exec/executor.h"

namespace doppio {

/// A net built on a workspace. It writes every blob that it names, and keeps those blobs alive.
class Net final : public Runner {
 public:
  /// Each operator runs where its device option says, unless `target` overrides them all.
  /// The blobs that the net reads must exist.
  Net(NetDef definition, Workspace& workspace, std::optional<Target> target = {});
  /// A net of one operator.
  Net(OperatorDef definition, Workspace& workspace, std::optional<Target> target = {});
  /// The body of an operator.
  Net(const std::shared_ptr<const NetDef>& net, Workspace& workspace, const Step::Placement& around);

  void run() override { executor_.run(); }
  /// Whether some operator runs on the host although it was placed on a GPU.
  bool falls_back() const { return falls_back_; }

 private:
  std::vector<std::shared_ptr<Blob>> blobs_;
  Executor executor_;
  bool falls_back_ = false;
};

}  // namespace doppio
