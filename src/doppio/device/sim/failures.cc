#include "doppio/device/sim/failures.h"

#include <algorithm>
#include <atomic>

#include "doppio/base/check.h"
#include "doppio/base/finally.h"
#include "doppio/device/device.h"

namespace doppio::sim {
namespace {

/// Attempts count up from below zero, and those from zero to `wanted` fail.
std::atomic<int64_t> attempt = 0;
std::atomic<int64_t> wanted = 0;
thread_local int exemptions = 0;

}  // namespace

int64_t inject_failures(int64_t after, int64_t count) {
  require(gpus_are_simulated(), "failures can be injected only with simulated GPUs");
  require(after >= 0 && count >= 0, "the numbers of attempts cannot be negative, got {} and {}", after, count);
  return std::clamp<int64_t>(attempt.exchange(-after), 0, wanted.exchange(count));
}

bool should_fail() {
  if (wanted.load(std::memory_order_relaxed) == 0 || exemptions > 0) return false;
  const int64_t number = attempt++;
  return number >= 0 && number < wanted;
}

void run_without_failures(FunctionRef<void()> work) {
  ++exemptions;
  const Finally end([] { --exemptions; });
  work();
}

}  // namespace doppio::sim
