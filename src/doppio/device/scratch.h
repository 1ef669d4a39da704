#pragma once

#include "doppio/device/allocator.h"

namespace doppio {

/// While it lives, this thread's scratch memory on a device comes from one given block, as far as that reaches.
class ScratchRegion {
 public:
  ScratchRegion(Device device, std::byte* data, int64_t bytes);
  ~ScratchRegion();
  ScratchRegion(const ScratchRegion&) = delete;
  ScratchRegion& operator=(const ScratchRegion&) = delete;

  /// The size that would have served every request so far.
  int64_t demand() const { return demand_; }
  /// Null if there is no region, or no room in it.
  static std::byte* take(Device device, int64_t bytes);

 private:
  Device device_;
  std::byte* data_;
  int64_t bytes_;
  int64_t demand_ = 0;
  ScratchRegion* outer_;
};

/// Memory for the work that is queued on a stream while this lives. Nothing that is kept may be put in it.
class Scratch {
 public:
  Scratch(Stream stream, int64_t bytes);
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(block_.data);
  }

 private:
  Stream stream_;
  CachingAllocator* pool_ = nullptr;
  Block block_;
};

}  // namespace doppio
