#pragma once

#include "doppio/exec/session.h"

namespace doppio {

/// A model's graph, made ready for calls that give one set of its values. Any number of threads may run it at once.
class Variant {
 public:
  struct Input {
    graph::ValueId id;
    Tensor tensor;
    /// The dtype that the net should see.
    DType dtype;
  };

  /// The values that calls do not give must be constants.
  Variant(graph::Graph graph, Target target, bool optimize, std::shared_ptr<const Files> files);

  const graph::Graph& graph() const { return graph_; }
  int64_t weight_bytes() const { return weight_bytes_; }
  /// The outputs are contiguous, and the caller's own.
  std::vector<Tensor> run(std::span<const Input> inputs, Profile* profile) const;
  /// Lends the session that ran last, if it is idle.
  void with_session(FunctionRef<void(Session&)> use) const;

 private:
  /// How to cut up a batch.
  struct Slicing {
    int64_t slices = 1;
    bool thread_each = false;
  };

  Slicing slicing_for(std::span<const Input> inputs) const;
  std::vector<Tensor> run_whole(std::span<const Input> inputs, Profile* profile) const;
  void feed(Session& session, std::span<const Input> inputs) const;
  Tensor take_output(Session& session, graph::ValueId id) const;

  graph::Graph graph_;
  Target target_;
  bool optimized_;
  std::shared_ptr<const Files> files_;
  bool batchwise_;
  int64_t weight_bytes_ = 0;
  std::vector<size_t> reads_;
  /// For each value, whether it is only narrowed to the layers' dtype, which can be done before it crosses the bus.
  std::vector<bool> only_narrowed_;
  mutable ForkSafeMutex mutex_;
  mutable std::vector<std::unique_ptr<Session>> idle_sessions_;
};

}  // namespace doppio
