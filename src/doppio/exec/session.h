#pragma once

#include "doppio/exec/executor.h"
#include "doppio/graph/graph.h"

namespace doppio {

/// What one running call of a model needs to itself: a blob per value, and its own operators.
class Session {
 public:
  Session(const graph::Graph& graph, Target target);

  Blob& blob(graph::ValueId id) { return blobs_[id]; }
  /// For each node, whether it or an operator in its bodies runs on the host although the target is a GPU.
  const std::vector<bool>& falls_back() const { return falls_back_; }
  void run() { executor_.run(); }
  /// Drops what a failed run left.
  void clear();

 private:
  std::vector<Blob*> blobs_of(const std::vector<graph::ValueId>& ids);
  const Step& add_with_bodies(const graph::Graph& graph, const graph::Node& node, std::vector<Blob*> dying);

  std::vector<Blob> blobs_;
  std::deque<Workspace> scopes_;
  Executor executor_;
  std::vector<bool> falls_back_;
};

}  // namespace doppio
