#pragma once

#include <cstdint>
#include <unordered_map>

namespace doppio::ops {

/// What CreateMap makes. It holds 32-bit keys and values in 64 bits.
using IntegerMap = std::unordered_map<int64_t, int64_t>;

}  // namespace doppio::ops
