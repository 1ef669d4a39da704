#include "doppio/base/helpers.h"

#include <immintrin.h>
#include <pthread.h>

#include <atomic>
#include <chrono>
#include <exception>
#include <thread>

#include "doppio/base/finally.h"

namespace doppio {
namespace {

/// Spins, but lets other threads have the core.
void pause_briefly() {
  for (int i = 0; i < 16; ++i) _mm_pause();
  std::this_thread::yield();
}

class Crew {
 public:
  /// Returns false, having done nothing, if another thread has the crew.
  bool try_running(int64_t helpers, FunctionRef<void(bool)> body) {
    if (taken_.test_and_set()) return false;
    const Finally release([&] { taken_.clear(); });
    for (; threads_ < helpers; ++threads_) std::thread([this, rank = threads_] { serve(rank); }).detach();
    body_ = &body;
    failed_.clear();
    wanted_ = helpers;
    ++jobs_;
    jobs_.notify_all();
    work(true);
    wanted_ = 0;
    while (inside_ > 0) _mm_pause();
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
    return true;
  }

 private:
  void work(bool is_caller) noexcept {
    try {
      (*body_)(is_caller);
    } catch (...) {
      if (!failed_.test_and_set()) failure_ = std::current_exception();
    }
  }

  [[noreturn]] void serve(int64_t rank) {
    constexpr auto kStayAwake = std::chrono::milliseconds(10);
    auto worked = std::chrono::steady_clock::now();
    for (uint32_t seen = jobs_ - 1;;) {
      while (jobs_ == seen && std::chrono::steady_clock::now() - worked < kStayAwake) pause_briefly();
      jobs_.wait(seen);
      seen = jobs_;
      if (rank >= wanted_) continue;
      // Entering before looking again means that the caller either sees this thread, or has already turned it away.
      ++inside_;
      if (rank < wanted_) work(false);
      --inside_;
      worked = std::chrono::steady_clock::now();
    }
  }

  std::atomic_flag taken_;
  int64_t threads_ = 0;
  const FunctionRef<void(bool)>* body_ = nullptr;
  std::atomic_flag failed_;
  std::exception_ptr failure_;
  alignas(64) std::atomic<uint32_t> jobs_ = 0;
  std::atomic<int64_t> wanted_ = 0;
  alignas(64) std::atomic<int> inside_ = 0;
};

/// Never destroyed, since its threads never end. A forked child has none of them, so it gets a new one.
Crew*& crew() {
  static Crew* current = (pthread_atfork(nullptr, nullptr, [] { crew() = new Crew; }), new Crew);
  return current;
}

}  // namespace

void run_with_helpers(int64_t helpers, FunctionRef<void(bool)> body) {
  if (helpers <= 0 || !crew()->try_running(helpers, body)) body(true);
}

}  // namespace doppio
