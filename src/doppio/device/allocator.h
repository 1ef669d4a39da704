#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "doppio/base/fork_safe_mutex.h"
#include "doppio/device/stream.h"

namespace doppio {

struct Block {
  std::byte* data = nullptr;
  int64_t bytes = 0;
  Events uses;  ///< work that may still touch it
};

struct MemoryStats {
  int64_t used_bytes = 0;
  int64_t cached_bytes = 0;
  int64_t peak_bytes = 0;          ///< the highest used_bytes
  int64_t system_allocations = 0;  ///< requests that the cache could not serve
  int64_t cache_limit = 0;
  int64_t total_limit = 0;
};

/// Keeps freed blocks for reuse, and hands one out only when no other stream still uses it.
class CachingAllocator {
 public:
  struct Source {
    std::string name;
    int64_t granule;
    std::function<void*(int64_t)> acquire;  ///< returns null when full
    std::function<void(void*, int64_t)> release;
  };

  CachingAllocator(Source source, int64_t cache_limit, int64_t total_limit = INT64_MAX);

  /// The block's `uses` may hold earlier work on `stream`, but on no other.
  Block allocate(int64_t bytes, Stream stream = {});
  void free(Block block) noexcept;

  void empty_cache() { trim(0); }
  void set_cache_limit(int64_t bytes);
  /// Bounds used and cached memory together.
  void set_total_limit(int64_t bytes);
  MemoryStats stats();

 private:
  struct Cached {
    Block block;
    uint64_t freed_at;
  };

  std::optional<Block> take_cached(int64_t bytes, Stream stream);
  Block take(std::deque<Cached>& list, const std::deque<Cached>::iterator& position);
  std::optional<Block> acquire(int64_t bytes);
  void trim(int64_t cached_bytes);
  void note_use(int64_t bytes);

  Source source_;
  ForkSafeMutex mutex_;
  std::map<int64_t, std::deque<Cached>> by_size_;
  uint64_t clock_ = 0;
  MemoryStats stats_;
};

}  // namespace doppio
