#pragma once

#include <mutex>

namespace doppio {

/// A mutex that a forked child never inherits locked. No other such mutex may be taken or made while it is held.
class ForkSafeMutex : public std::mutex {
 public:
  ForkSafeMutex();
  ~ForkSafeMutex();
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ForkSafeMutex& operator=(const ForkSafeMutex&) = delete;
};

}  // namespace doppio
