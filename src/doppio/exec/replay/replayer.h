#pragma once

#include "doppio/exec/replay/tape.h"

namespace doppio::replay {

/// Watches the steps of a workspace's net. Those on a GPU whose inputs keep their types from run to run are traced,
/// and then replayed as graphs.
class Replayer {
 public:
  explicit Replayer(const NetDef& net) : net_(net) {}

  /// Appends a step. It and its blobs must outlive the replayer.
  void add(Step& step, const Binding& blobs, size_t position) { watched_.push_back({&step, &blobs, position}); }

  /// Does the work of the step at `index` and some that follow, and returns how many. That may be none.
  size_t try_replaying(size_t index);
  void run(size_t index);
  /// How many steps have a graph.
  size_t recorded_steps() const;
  /// For people: the graphs, and the operators that are left out of them.
  std::string describe() const;

 private:
  struct Watched {
    Step* step;
    const Binding* blobs;
    size_t position;
    /// Of its last inputs. The values are their devices, and the elements of those on the host.
    std::vector<View> types;
    std::vector<double> values;
    int64_t repeats = -1;
    /// It doubles when a tape is dropped, so that little time goes into graphs that do not last.
    int64_t repeats_needed = 2;
    bool is_recordable = true;
    std::unique_ptr<Tape> tape;  ///< that starts here
    int misses = 0;
  };

  bool is_steady(Watched& watched) const;
  void end_trace();
  void drop_tape(size_t index);
  std::vector<const Blob*> overwritten_from(size_t index, size_t steps) const;

  const NetDef& net_;
  std::vector<Watched> watched_;
  std::vector<std::string> obstacles_;
  std::optional<Trace> trace_;
  size_t trace_start_ = 0;
  /// The steps before this one belong to a tape, which does not suit this run.
  size_t taped_until_ = 0;
};

}  // namespace doppio::replay
