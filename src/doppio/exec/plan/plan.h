#pragma once

#include "doppio/device/recording.h"
#include "doppio/exec/last_run.h"
#include "doppio/exec/plan/schedule.h"
#include "doppio/exec/profile.h"

namespace doppio::plan {

/// The memory that all the plans of one running call use in turn. It only grows.
class Arena {
 public:
  void reserve(Device device, int64_t bytes);
  const Tensor& memory() const { return memory_; }
  /// Changes whenever the memory moves.
  uint64_t generation() const { return generation_; }

 private:
  Tensor memory_;
  uint64_t generation_ = 0;
};

/// A schedule that is ready to run. Its first run shows how much scratch memory each task needs. From the second on
/// it allocates only its outputs, and on a GPU replays its body as a graph.
class Plan {
 public:
  Plan(Schedule schedule, const NetDef& net);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  /// Whether it was made for inputs of these types and strides.
  bool suits(std::span<const Tensor> inputs) const;
  void run(Arena& arena, std::span<const Tensor> inputs, std::span<Blob* const> outputs, Profile* profile);
  /// For people: its tasks, copies and memory.
  std::string describe() const;

 private:
  /// What a task's operator is called with.
  struct Operands {
    std::vector<const Tensor*> inputs;
    std::vector<Tensor> outputs;
  };

  void lay_out_arena();
  void bind_arena(const Arena& arena);
  void bind_edges(std::span<const Tensor> inputs, StreamAccess& access);
  void release_edges();
  void try_recording();
  void run_task(size_t index);
  void run_tasks(Stream stream, Profile* profile);
  void replay(Stream stream);
  void bind(size_t slot, const Tensor& root);

  Schedule schedule_;
  const NetDef& net_;
  std::vector<Operands> operands_;
  /// The tasks that are not idle.
  std::vector<size_t> working_;
  /// The slots that lie in inputs and outputs, with the roots first.
  std::vector<size_t> edges_;
  std::vector<size_t> constants_;
  int64_t arena_bytes_ = 0;
  std::byte* arena_ = nullptr;
  std::optional<uint64_t> bound_generation_;
  bool needs_layout_ = true;
  bool has_run_ = false;
  int recording_attempts_ = 0;
  std::optional<Recording> recording_;
  /// Those in the recording that may report bad data.
  std::vector<Step*> checking_;
  LastRun last_run_;
};

}  // namespace doppio::plan
