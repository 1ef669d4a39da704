#pragma once

#include <sys/types.h>

#include <atomic>
#include <mutex>

#include "doppio/base/function_ref.h"

namespace doppio {

/// Guards what the blobs of a workspace hold. A running net has it, but lends it out while an operator waits, runs the
/// user's code, or computes while another thread is at work too.
class BlobLock {
 public:
  void lock();
  void unlock();

  // For its holder.
  bool is_wanted() const { return rivals_.load(std::memory_order_relaxed) > 0; }
  void lend_to_compute(FunctionRef<void()> work);
  void lend_to_wait(FunctionRef<void()> wait);

 private:
  void take();

  std::mutex mutex_;
  /// The threads that wait for it, or compute without it.
  std::atomic<int> rivals_ = 0;
  /// Those between lock and unlock, and their process.
  std::atomic<int> users_ = 0;
  std::atomic<pid_t> process_ = 0;
};

}  // namespace doppio
