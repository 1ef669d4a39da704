#include "doppio/base/interrupt.h"

#include <atomic>
#include <chrono>

namespace doppio {
namespace {

std::atomic<void (*)()> interrupt_check = nullptr;

}  // namespace

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

void poll_interrupt() {
  constexpr std::chrono::milliseconds kInterval(50);
  thread_local std::chrono::steady_clock::time_point next;
  const auto check = interrupt_check.load(std::memory_order_relaxed);
  if (check == nullptr || std::chrono::steady_clock::now() < next) return;
  next = std::chrono::steady_clock::now() + kInterval;
  check();
}

}  // namespace doppio
