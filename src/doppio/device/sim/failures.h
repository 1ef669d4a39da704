// Failures on demand, for tests of what an error leaves behind.
#pragma once

#include <cstdint>

#include "doppio/base/function_ref.h"

namespace doppio::sim {

/// Of the coming allocations from a pool, and copies and launches on a simulated GPU, `after` succeed and the next
/// `count` fail. Returns how many failed since the last call.
int64_t inject_failures(int64_t after, int64_t count);

/// Counts one such attempt.
bool should_fail();

/// For queued work. It takes host memory where a real kernel takes none, and has no caller to tell.
void run_without_failures(FunctionRef<void()> work);

}  // namespace doppio::sim
