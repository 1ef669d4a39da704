#pragma once

#include "doppio/exec/executor.h"
#include "doppio/exec/plan/stretch.h"
#include "doppio/graph/graph.h"

namespace doppio {

/// What one running call of a model needs to itself: a blob per value, its own operators, and an arena.
class Session {
 public:
  /// Unless it is `planned`, every step runs by itself and allocates its outputs.
  Session(const graph::Graph& graph, Target target, bool planned, std::shared_ptr<const Files> files = {});

  Blob& blob(graph::ValueId id) { return blobs_[id]; }
  /// For each node, whether it or an operator in its bodies runs on the host although the target is a GPU.
  const std::vector<bool>& falls_back() const { return falls_back_; }
  const std::deque<plan::Stretch>& stretches() const { return stretches_; }
  void run(Profile* profile) { executor_.run(profile); }
  /// Drops what a failed run left.
  void clear();

  /// Moves inputs to the device. Large ones cross the bus while the GPU still works on earlier calls.
  std::vector<Tensor> upload(std::span<const Tensor> inputs, std::span<const DType> dtypes);

 private:
  std::vector<Blob*> blobs_of(std::span<const graph::ValueId> ids);
  Step& add_with_bodies(const graph::Node& node, std::vector<Blob*> dying);
  void add_stretch(plan::Segment segment, size_t first_entry, const std::vector<std::vector<graph::ValueId>>& dying);

  const graph::Graph& graph_;
  Device device_;
  std::vector<Blob> blobs_;
  std::deque<Workspace> scopes_;
  Executor executor_;
  std::vector<bool> falls_back_;
  plan::Arena arena_;
  std::deque<plan::Stretch> stretches_;
  std::optional<Stream> upload_stream_;
  /// Where the GPU was when the last upload began.
  Event before_upload_;
};

}  // namespace doppio
