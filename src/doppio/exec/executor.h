#pragma once

#include <deque>

#include "doppio/exec/step.h"

namespace doppio {

/// Runs operators of a net in order, on blobs that its owner keeps alive. One thread at a time may use it.
class Executor {
 public:
  /// `around` is what the net inherits: its default device and seed, or with `binding` its only device.
  Executor(std::shared_ptr<const NetDef> net, const Step::Placement& around) : net_(std::move(net)), around_(around) {}

  /// Appends the net's operator at `position`. One with bodies builds them on `workspace`.
  const Step& add(size_t position, Binding blobs, Workspace* workspace);
  /// Appends the copying of blobs' contents, as (to, from), and then the clearing of others.
  void add_moves(std::vector<std::pair<Blob*, const Blob*>> moves, std::vector<Blob*> cleared);

  /// Work on a GPU may still be queued on return, unless an operator has indices or lengths to check.
  void run();

 private:
  struct Entry {
    std::optional<Step> step;
    Binding blobs;
    size_t position = 0;
    std::vector<std::pair<Blob*, const Blob*>> moves;
  };

  /// Throws the first, and clears them all so that none is left for the next run.
  void raise_faults();

  std::shared_ptr<const NetDef> net_;
  Step::Placement around_;
  std::deque<Entry> entries_;
};

}  // namespace doppio
