#include "doppio/base/interrupt.h"

#include <utility>

#include "doppio/base/finally.h"

namespace doppio {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kInterval(50);

std::atomic<void (*)()> interrupt_check = nullptr;
thread_local const std::atomic<bool>* cancel_flag = nullptr;

}  // namespace

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

CancelScope::CancelScope(const std::atomic<bool>& flag) : outer_(std::exchange(cancel_flag, &flag)) {}

CancelScope::~CancelScope() { cancel_flag = outer_; }

void poll_interrupt() {
  if (cancel_flag != nullptr) {
    if (*cancel_flag) throw Cancelled{};
    return;
  }
  thread_local Clock::time_point next;
  const auto check = interrupt_check.load(std::memory_order_relaxed);
  if (check == nullptr || Clock::now() < next) return;
  next = Clock::now() + kInterval;
  check();
}

bool wait_interruptibly(std::condition_variable& changed, std::unique_lock<std::mutex>& lock, FunctionRef<bool()> ready,
                        Deadline deadline) {
  while (!changed.wait_until(lock, std::min(deadline, Clock::now() + kInterval), ready)) {
    if (Clock::now() >= deadline) return false;
    lock.unlock();
    const Finally again([&] { lock.lock(); });
    poll_interrupt();
  }
  return true;
}

}  // namespace doppio
