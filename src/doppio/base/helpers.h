#pragma once

#include <cstdint>

#include "doppio/base/function_ref.h"

namespace doppio {

/// Runs `body(true)` on this thread, and meanwhile `body(false)` on up to `helpers` others that happen to be free.
/// It waits only for those that began, and rethrows the first exception.
///
/// It is for work that the caller could finish alone. An OpenMP team would wait for every member, and so for a whole
/// time slice whenever another program has one of the cores.
void run_with_helpers(int64_t helpers, FunctionRef<void(bool is_caller)> body);

}  // namespace doppio
