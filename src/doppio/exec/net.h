#pragma once

#include <mutex>
#include <thread>
#include "doppio/exec/executor.h"
#include "doppio/graph/workspace_steps.h"

namespace doppio {

/// A net built on a workspace. It writes every blob that it names, and keeps those blobs alive.
class Net {
 public:
  /// Each operator runs where its device option says, unless `target` overrides them all.
  /// The blobs that the net reads must exist.
  Net(NetDef definition, Workspace& workspace, std::optional<Target> target = {});
  /// A net of one operator.
  Net(OperatorDef definition, Workspace& workspace, std::optional<Target> target = {});
  /// The body of an operator.
  Net(const std::shared_ptr<const NetDef>& net, Workspace& workspace, const Step::Placement& around);

  /// Threads take turns at one net. With a profile, each step runs alone and is timed.
  void run(Profile* profile = nullptr);
  /// For a caller that has the workspace's lock.
  void run_as_body() { executor_.run(); }
  /// Whether some operator runs on the host although it was placed on a GPU.
  bool falls_back() const { return falls_back_; }
  /// What it replays as graphs. Null if nothing runs on a GPU. Hold the workspace's lock while others may run it.
  const replay::Replayer* replayer() const { return executor_.replayer(); }

 private:
  std::vector<std::shared_ptr<Blob>> blobs_;
  std::optional<graph::WorkspaceSteps> steps_;
  Executor executor_;
  bool falls_back_ = false;
  std::shared_ptr<BlobLock> lock_;
  std::timed_mutex turn_;
  std::atomic<std::thread::id> runner_;
};

}  // namespace doppio
