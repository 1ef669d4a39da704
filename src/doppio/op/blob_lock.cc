#include "doppio/op/blob_lock.h"

#include <pthread.h>
#include <unistd.h>

#include "doppio/base/check.h"
#include "doppio/base/finally.h"

namespace doppio {
namespace {

/// getpid is a system call, which takes longer than a small operator.
pid_t& this_process() {
  static pid_t process = (pthread_atfork(nullptr, nullptr, [] { this_process() = getpid(); }), getpid());
  return process;
}

}  // namespace

void BlobLock::take() {
  if (mutex_.try_lock()) return;
  ++rivals_;
  mutex_.lock();
  --rivals_;
}

void BlobLock::lock() {
  const pid_t process = this_process();
  require(users_ == 0 || process_ == process,
          "this process was forked while another thread was using the workspace; call ResetWorkspace");
  process_ = process;
  ++users_;
  take();
}

void BlobLock::unlock() {
  mutex_.unlock();
  --users_;
}

void BlobLock::lend_to_compute(FunctionRef<void()> work) {
  ++rivals_;
  const Finally done([&] { --rivals_; });
  lend_to_wait(work);
}

void BlobLock::lend_to_wait(FunctionRef<void()> wait) {
  mutex_.unlock();
  const Finally back([&] { take(); });
  wait();
}

}  // namespace doppio
