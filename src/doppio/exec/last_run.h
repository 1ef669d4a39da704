#pragma once

#include "doppio/base/error.h"
#include "doppio/device/stream.h"

namespace doppio {

/// The end of a graph's latest run. A replay tells nothing that it is in use, so the members that are declared before
/// this one are destroyed only after that.
struct LastRun {
  Event end;

  LastRun() = default;
  LastRun(const LastRun&) = delete;
  LastRun& operator=(const LastRun&) = delete;
  ~LastRun() {
    try {
      end.wait();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a broken device fails the next call on it
    }
  }
};

}  // namespace doppio
