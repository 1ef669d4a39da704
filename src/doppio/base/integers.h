#pragma once

#include <cstddef>
#include <cstdint>

#include "doppio/base/attributes.h"

namespace doppio {

inline constexpr int64_t kKiB = int64_t{1} << 10;
inline constexpr int64_t kMiB = int64_t{1} << 20;
inline constexpr int64_t kGiB = int64_t{1} << 30;

/// For a >= 0 and b > 0.
DOPPIO_HD constexpr int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }
DOPPIO_HD constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

/// An address as a number, for arithmetic on alignment and overlap.
inline int64_t address_of(const void* pointer) { return reinterpret_cast<intptr_t>(pointer); }

}  // namespace doppio
