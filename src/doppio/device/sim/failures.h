// Failures on demand, for tests of what an error leaves behind.
#pragma once

#include <cstdint>

namespace doppio::sim {

/// Of the coming allocations from a pool, and copies and launches on a simulated GPU, `after` succeed and the next
/// `count` fail. Returns how many failed since the last call.
int64_t inject_failures(int64_t after, int64_t count);

/// Counts one such attempt.
bool should_fail();

}  // namespace doppio::sim
