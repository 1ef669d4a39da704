#pragma once

#include <deque>

#include "doppio/exec/step.h"

namespace doppio {

/// Runs operators of a net in order, on blobs that its owner keeps alive. One thread at a time may use it.
class Executor {
 public:
  explicit Executor(std::shared_ptr<const NetDef> net) : net_(std::move(net)) {}

  /// Appends the net's operator at `position`.
  const Step& add(size_t position, Target target, Binding blobs);

  /// Work on a GPU may still be queued on return, unless an operator has indices or lengths to check.
  void run();

 private:
  struct Entry {
    Step step;
    Binding blobs;
    size_t position;
  };

  void raise_faults();

  std::shared_ptr<const NetDef> net_;
  std::deque<Entry> entries_;
};

}  // namespace doppio
