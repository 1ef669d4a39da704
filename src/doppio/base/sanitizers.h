// What doppio tells the sanitizers, in a build that has one. In other builds these do nothing.
#pragma once

#include <cstdint>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace doppio::sanitizers {

#ifdef __SANITIZE_ADDRESS__
inline constexpr bool kWatchAddresses = true;
/// Only the first `usable` of a block's bytes may be touched.
inline void fence(void* block, int64_t usable, int64_t bytes) {
  __asan_unpoison_memory_region(block, usable);
  __asan_poison_memory_region(static_cast<char*>(block) + usable, bytes - usable);
}
#else
inline constexpr bool kWatchAddresses = false;
inline void fence(void*, int64_t, int64_t) {}
#endif

#ifdef __SANITIZE_THREAD__
/// What a thread did before `release` precedes what another does after `acquire` of the same address.
inline void release(void* address) { __tsan_release(address); }
inline void acquire(void* address) { __tsan_acquire(address); }
#else
inline void release(void*) {}
inline void acquire(void*) {}
#endif

}  // namespace doppio::sanitizers
