#pragma once

#include "doppio/device/recording.h"
#include "doppio/exec/last_run.h"
#include "doppio/exec/replay/trace.h"
#include "doppio/graph/memory_plan.h"

namespace doppio::replay {

/// Repeats a trace as a graph, whose edges are the true dependencies, and leaves every blob as the steps would.
///
/// It works in the memory that the blobs had when it was traced. Where that has gone, or something else can now see
/// it, the tape takes memory of its own, and copies inputs there.
class Tape {
 public:
  /// `overwritten` has blobs that the net, from the first of the steps on, writes before it reads them.
  Tape(Trace trace, std::vector<const Blob*> overwritten, const NetDef& net);
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;

  /// Returns false, having done nothing, if the blobs do not suit it, or it could not be recorded.
  bool try_running();
  size_t steps() const { return trace_.steps; }
  bool is_recorded() const { return recording_.has_value(); }
  /// The step that could not be part of a graph, if any.
  const Step* unrecordable() const { return unrecordable_; }
  const std::string& why_unrecordable() const { return why_unrecordable_; }

 private:
  struct Bound {
    std::vector<Tensor> inputs;
    std::vector<Tensor> outputs;
  };

  bool has_its_types() const;
  bool try_claiming_memory();
  std::vector<int64_t> count_expendable_holders() const;
  bool holds_inputs(size_t buffer) const;
  bool can_stage(const Buffer& buffer) const;
  void stage_inputs() const;
  void bind_tasks();
  bool try_recording();
  void run_task(size_t index);
  Tensor tensor_of(const Operand& operand, const std::shared_ptr<Storage>& storage) const;
  Tensor tensor_of(const Operand& operand) const;

  Trace trace_;
  std::vector<const Blob*> overwritten_;
  const NetDef& net_;
  /// For each buffer: the tape's own memory or null, and during a run whichever is used.
  std::vector<std::shared_ptr<Storage>> owned_;
  std::vector<std::shared_ptr<Storage>> claimed_;
  std::unordered_map<const Storage*, size_t> buffer_of_;

  std::vector<graph::TaskSet> ancestors_;
  std::vector<graph::Lifetime> scratch_needs_;
  Tensor scratch_;
  std::vector<Bound> bound_;  ///< empty when the memory has moved
  bool has_run_ = false;
  std::optional<Recording> recording_;
  std::vector<Step*> checking_;
  const Step* unrecordable_ = nullptr;
  std::string why_unrecordable_;
  LastRun last_run_;
};

}  // namespace doppio::replay
