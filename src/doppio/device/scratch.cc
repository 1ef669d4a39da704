#include "doppio/device/scratch.h"

#include <utility>

#include "doppio/base/integers.h"
#include "doppio/device/memory.h"

namespace doppio {
namespace {

thread_local ScratchRegion* innermost = nullptr;

}  // namespace

ScratchRegion::ScratchRegion(Device device, std::byte* data, int64_t bytes)
    : device_(device), data_(data), bytes_(bytes), outer_(std::exchange(innermost, this)) {}

ScratchRegion::~ScratchRegion() { innermost = outer_; }

std::byte* ScratchRegion::take(Device device, int64_t bytes) {
  ScratchRegion* const region = innermost;
  if (region == nullptr || region->device_ != device) return nullptr;
  const int64_t start = region->demand_;
  region->demand_ += round_up(bytes, kBufferAlignment);
  return region->data_ != nullptr && region->demand_ <= region->bytes_ ? region->data_ + start : nullptr;
}

Scratch::Scratch(Stream stream, int64_t bytes) : stream_(stream) {
  block_.data = ScratchRegion::take(stream.device(), bytes);
  if (block_.data != nullptr || bytes == 0) return;
  block_ = allocate_on(stream, bytes);
  pool_ = &memory_of(stream.device());
}

Scratch::~Scratch() {
  if (pool_ != nullptr) release_after_work(*pool_, std::move(block_), stream_);
}

}  // namespace doppio
