#pragma once

#include <atomic>
#include <cstdint>

namespace doppio {

/// What CreateCounter makes, and checkpoints hold.
using Counter = std::atomic<int64_t>;

}  // namespace doppio
