#include "doppio/base/parallel.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <exception>
#include <fstream>

#include "doppio/base/check.h"
#include "doppio/base/integers.h"
#include "doppio/base/sanitizers.h"

namespace doppio {
namespace {

constexpr int kMaxThreads = 1024;

std::atomic<int> chosen_threads = 0;
thread_local int serial_scopes = 0;

/// The CPUs' worth of time that the container allows, which the affinity mask does not show.
int cpu_quota() {
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream unified("/sys/fs/cgroup/cpu.max"); unified) {
    unified >> quota >> period;
  } else {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? static_cast<int>(ceil_div(quota, period)) : INT_MAX;
}

int default_limit() {
  static const int limit = [] {
    // A forked child would wait for pool threads that it does not have. Dismissed, they restart on demand.
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
    return cpu_quota();
  }();
  return limit;
}

// The handler must be in place even if another library starts the shared pool and forks before our first call.
[[gnu::constructor]] void prepare_for_fork() { default_limit(); }

/// libgomp is not instrumented, so ThreadSanitizer is told how it starts and joins a team.
[[gnu::no_sanitize_thread]] void run_team(int threads, FunctionRef<void()> member) {
  char start = 0;
  char end = 0;
  sanitizers::release(&start);
#pragma omp parallel num_threads(threads)
  {
    sanitizers::acquire(&start);
    member();
    sanitizers::release(&end);
  }
  sanitizers::acquire(&end);
}

}  // namespace

int num_threads() {
  const int chosen = chosen_threads.load(std::memory_order_relaxed);
  return chosen > 0 ? chosen : std::min(omp_get_max_threads(), default_limit());
}

int available_threads() { return omp_in_parallel() != 0 || serial_scopes > 0 ? 1 : num_threads(); }

void set_num_threads(int count) {
  require(count >= 1 && count <= kMaxThreads, "the number of threads must be from 1 to {}, got {}", kMaxThreads, count);
  chosen_threads = count;
}

void parallel_workers(int64_t limit, FunctionRef<void(int, int)> body) {
  const int threads = limit <= 1 ? 1 : available_threads();
  if (threads == 1) return body(0, 1);

  std::exception_ptr failure;
  std::atomic_flag failed;
  // The team always has one size, because libgomp ends and restarts threads when the size changes.
  run_team(threads, [&] {
    const auto workers = static_cast<int>(std::min<int64_t>(limit, omp_get_num_threads()));
    try {
      if (omp_get_thread_num() < workers) body(omp_get_thread_num(), workers);
    } catch (...) {
      if (!failed.test_and_set()) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

SerialScope::SerialScope() { ++serial_scopes; }
SerialScope::~SerialScope() { --serial_scopes; }

ThreadLimitScope::ThreadLimitScope() : previous_(omp_get_max_threads()) { omp_set_num_threads(num_threads()); }
ThreadLimitScope::~ThreadLimitScope() { omp_set_num_threads(previous_); }

}  // namespace doppio
