#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>

#include "doppio/base/function_ref.h"

namespace doppio {

/// Carries a front end's own exception, such as Python's KeyboardInterrupt, out of a run. It is no std::exception,
/// so that nothing on the way turns it into an Error.
struct Interrupted {
  std::exception_ptr cause;
};

/// The same for a thread whose work is no longer wanted.
struct Cancelled {};

/// `check` throws Interrupted if the user wants a run to stop.
void set_interrupt_check(void (*check)());

/// While it lives, poll_interrupt on this thread throws Cancelled once the flag is set, and leaves the user to others.
class CancelScope {
 public:
  explicit CancelScope(const std::atomic<bool>& flag);
  ~CancelScope();
  CancelScope(const CancelScope&) = delete;
  CancelScope& operator=(const CancelScope&) = delete;

 private:
  const std::atomic<bool>* outer_;
};

/// For loops that may never end. It calls the check at most every few milliseconds.
void poll_interrupt();

using Deadline = std::chrono::steady_clock::time_point;

/// Waits until `ready`, or returns false at the deadline. It polls for interrupts, without the lock.
bool wait_interruptibly(std::condition_variable& changed, std::unique_lock<std::mutex>& lock, FunctionRef<bool()> ready,
                        Deadline deadline = Deadline::max());

}  // namespace doppio
