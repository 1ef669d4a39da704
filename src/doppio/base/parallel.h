// doppio's threads are OpenMP's, so that it shares one pool with oneDNN.
#pragma once

#include <cstdint>

#include "doppio/base/function_ref.h"

namespace doppio {

/// The threads that one call may use: OpenMP's number, within the process's CPU quota, unless one was set.
int num_threads();
void set_num_threads(int count);
/// num_threads(), or 1 inside a parallel region.
int available_threads();

/// Runs `body(worker, workers)` once on each of at most `limit` threads, and rethrows the first exception.
void parallel_workers(int64_t limit, FunctionRef<void(int, int)> body);

/// Covers [0, count) with calls of `body(begin, end)`, giving a thread at least `grain` items.
template <class Body>
void parallel_for(int64_t count, int64_t grain, const Body& body) {
  if (count < 2 * grain) {
    if (count > 0) body(int64_t{0}, count);
    return;
  }
  parallel_workers(count / grain, [&](int worker, int workers) {
    const auto boundary = [&](int64_t i) { return count / workers * i + count % workers * i / workers; };
    body(boundary(worker), boundary(worker + 1));
  });
}

/// While it lives, this thread does all its work alone. It is for threads that already work side by side.
class SerialScope {
 public:
  SerialScope();
  ~SerialScope();
  SerialScope(const SerialScope&) = delete;
  SerialScope& operator=(const SerialScope&) = delete;
};

/// While it lives, OpenMP regions that other libraries open on this thread use num_threads().
class ThreadLimitScope {
 public:
  ThreadLimitScope();
  ~ThreadLimitScope();
  ThreadLimitScope(const ThreadLimitScope&) = delete;
  ThreadLimitScope& operator=(const ThreadLimitScope&) = delete;

 private:
  int previous_;
};

}  // namespace doppio
