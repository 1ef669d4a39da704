#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "doppio/base/dtype.h"
#include "doppio/base/function_ref.h"
#include "doppio/device/memory.h"
#include "doppio/tensor/cache_key.h"

namespace doppio {

enum class Memory : uint8_t { Ordinary, Pinned };
enum class Access : uint8_t { Read, Write };

/// One allocation, and the record of the work that uses it.
class Storage {
 public:
  /// Ordered on the device's current stream. Strings are constructed, and other elements left as they are.
  Storage(Device device, DType dtype, int64_t count, Memory memory = Memory::Ordinary);
  /// Another library's memory, which `owner` keeps alive.
  Storage(Device device, std::byte* data, int64_t bytes, std::shared_ptr<void> owner, Access allowed);
  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  std::byte* data() const { return block_.data; }
  int64_t bytes() const { return bytes_; }
  Device device() const { return device_; }
  bool is_read_only() const { return read_only_; }
  /// Whether it is doppio's own pinned memory. Of foreign memory only the driver knows.
  bool is_pinned() const { return pinned_; }
  /// The kind of memory to use when a tensor moves out of it.
  Memory successor_memory() const { return pinned_ && !gpu_lost_to_fork() ? Memory::Pinned : Memory::Ordinary; }
  bool is_foreign() const { return foreign_; }

  /// Whether code outside doppio may read or write it at any time.
  bool is_exposed() const { return foreign_ || exposures_.load(std::memory_order_relaxed) > 0; }
  void expose();
  void end_exposure() { --exposures_; }

  /// Orders `stream` after the work that conflicts with the access. For the host stream that is a wait.
  void begin(Access access, Stream stream) {
    if (access == Access::Write && has_derived_.load(std::memory_order_relaxed)) forget_derived();
    if (busy_.load(std::memory_order_acquire) || (device_.is_cpu() && is_exposed())) order(access, stream);
  }
  /// Records that the access lasts until `event`.
  void end(Access access, Event event);

  /// Something computed from the contents, such as packed weights or a copy on another device.
  /// It is kept until the next write, and never for exposed memory, whose writes cannot be seen.
  std::shared_ptr<const void> derived(const CacheKey& key, FunctionRef<std::shared_ptr<const void>()> make);

  /// Bytes from the start that some tensor may be showing. A tensor that ends there may grow in place.
  std::atomic<int64_t> claimed;

 private:
  void order(Access access, Stream stream);
  void forget_derived();

  Block block_;  // its `uses` are the reads
  int64_t bytes_;
  Device device_;
  CachingAllocator* pool_ = nullptr;
  std::shared_ptr<void> owner_;
  bool pinned_ = false;
  bool foreign_ = false;
  bool read_only_ = false;
  std::atomic<bool> busy_ = false;
  std::atomic<bool> has_derived_ = false;
  std::atomic<int> exposures_ = 0;

  std::mutex mutex_;
  Events writes_;  // one per stream: threads may write different parts at once
  std::vector<std::pair<CacheKey, std::shared_ptr<const void>>> derived_;
};

}  // namespace doppio
