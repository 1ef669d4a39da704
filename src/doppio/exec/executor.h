#pragma once

#include <deque>

#include "doppio/exec/profile.h"
#include "doppio/exec/replay/replayer.h"
#include "doppio/exec/step.h"

namespace doppio {

/// Runs operators of a net in order, on blobs that its owner keeps alive. One thread at a time may use it.
class Executor {
 public:
  /// Does the work of several steps, or returns false.
  using Shortcut = std::function<bool(Profile*)>;

  /// `around` is what the net inherits: its default device and seed, or with `binding` its only device.
  Executor(std::shared_ptr<const NetDef> net, const Step::Placement& around) : net_(std::move(net)), around_(around) {}

  Step::Placement placement_of(const OperatorDef& definition, size_t position) const;
  /// Appends an operator that is, or stands for, the net's at `position`. One with bodies builds them on `workspace`.
  Step& add(const OperatorDef& definition, size_t position, Binding blobs, Workspace* workspace);
  /// Appends the copying of blobs' contents, as (to, from), and then the clearing of others.
  void add_moves(std::vector<std::pair<Blob*, const Blob*>> moves, std::vector<Blob*> cleared);
  /// How many steps and moves were appended.
  size_t size() const { return entries_.size(); }
  /// Has `shortcut` tried in the place of `count` steps from `first`.
  void add_shortcut(size_t first, size_t count, Shortcut shortcut);

  /// Has steps on a GPU replayed as graphs once they repeat. Call it last, and only if there is nothing but steps.
  void replay_steady_steps();
  /// Null unless it replays.
  const replay::Replayer* replayer() const { return replayer_ ? &*replayer_ : nullptr; }

  /// Work on a GPU may still be queued on return, unless an operator has indices or lengths to check.
  /// With a profile, each step runs alone and is timed.
  void run(Profile* profile = nullptr);

 private:
  struct Entry {
    std::optional<Step> step;
    Binding blobs;
    size_t position = 0;
    std::vector<std::pair<Blob*, const Blob*>> moves;
    Shortcut shortcut;
    size_t skipped = 0;
  };

  void run_step(Entry& entry, size_t index, Profile* profile);
  /// Returns how many steps from this one on were done.
  size_t try_shortcut(const Entry& entry, size_t index, Profile* profile);
  /// Throws the first, and clears them all so that none is left for the next run.
  void raise_faults();

  std::shared_ptr<const NetDef> net_;
  Step::Placement around_;
  std::deque<Entry> entries_;
  std::optional<replay::Replayer> replayer_;
};

}  // namespace doppio
