#include "doppio/tensor/storage.h"

#include <cstdlib>

#include "doppio/base/check.h"
#include "doppio/base/integers.h"
#include "doppio/base/sanitizers.h"
#include "doppio/tensor/shared_host_work.h"

namespace doppio {
namespace {

/// Below this size malloc is quicker than the pool, and keeps its pages too.
constexpr int64_t kSmallestPooled = 64 * kKiB;
constexpr int64_t kCacheLine = 64;
constexpr size_t kMaxDerived = 4;

}  // namespace

Storage::Storage(Device device, DType dtype, int64_t count, Memory memory)
    : claimed(count * item_size(dtype)), bytes_(claimed), device_(device), pinned_(memory == Memory::Pinned) {
  require(device.is_cpu() || !pinned_, "only host memory can be pinned, not that of {}", device);
  if (dtype == DType::String) {
    require(device.is_cpu() && !pinned_, "strings live only in ordinary host memory");
    const auto strings = std::make_shared<std::vector<std::string>>(count);
    block_.data = reinterpret_cast<std::byte*>(strings->data());
    owner_ = strings;
  } else if (device.is_gpu()) {
    const Stream stream = Stream::current(device);
    if (bytes_ == 0) return;
    block_ = allocate_on(stream, bytes_);
    pool_ = &memory_of(device);
    std::swap(writes_, block_.uses);  // the last owner's work precedes any use on another stream
    busy_ = !writes_.empty();
  } else if (pinned_ || bytes_ >= kSmallestPooled) {
    CachingAllocator& pool = pinned_ ? pinned_memory() : memory_of(device);
    block_ = allocate_reclaiming(pool, bytes_, Stream());
    pool_ = &pool;
  } else {
    const bool vectors_matter = bytes_ >= 16 * kCacheLine;
    const int64_t capacity = vectors_matter ? round_up(bytes_, kCacheLine) : bytes_ + 1;
    void* data = vectors_matter ? std::aligned_alloc(kCacheLine, capacity) : std::malloc(capacity);
    if (data == nullptr) throw OutOfMemory(text("out of host memory: cannot allocate {} bytes", bytes_));
    sanitizers::fence(data, bytes_, capacity);
    block_.data = static_cast<std::byte*>(data);
  }
}

Storage::Storage(Device device, std::byte* data, int64_t bytes, std::shared_ptr<void> owner, Access allowed)
    : claimed(bytes),
      block_{data, bytes, {}},
      bytes_(bytes),
      device_(device),
      owner_(std::move(owner)),
      foreign_(true),
      read_only_(allowed == Access::Read) {}

Storage::~Storage() {
  if (block_.uses.empty()) {
    block_.uses = std::move(writes_);
  } else {
    for (const Event write : writes_) block_.uses.add(write);
  }
  if (pool_ != nullptr) {
    pool_->free(std::move(block_));
  } else if (foreign_) {
    if (owner_ && !block_.uses.known_done()) release_after(std::move(block_.uses), std::move(owner_));
  } else if (owner_ == nullptr) {
    std::free(block_.data);
  }
}

void Storage::expose() {
  ++exposures_;
  if (has_derived_) forget_derived();
}

void Storage::order(Access access, Stream stream) {
  if (device_.is_cpu() && is_exposed()) order_after_shared_host_work(*this, access, stream);
  if (!busy_.load(std::memory_order_acquire)) return;
  Events conflicts;
  const auto collect = [&](const Events& events) {
    for (const Event event : events) {
      if (!event.is_on(stream)) conflicts.add(event);
    }
  };
  std::unique_lock lock(mutex_);
  collect(writes_);
  if (access == Access::Write) collect(block_.uses);
  lock.unlock();
  for (const Event event : conflicts) stream.wait(event);
  if (!stream.is_host()) return;

  lock.lock();
  if (writes_.known_done() && block_.uses.known_done()) busy_ = false;
}

void Storage::end(Access access, Event event) {
  if (event.known_done()) return;
  if (access == Access::Write && device_.is_cpu()) event.finish_before_fork();
  if (device_.is_cpu() && is_exposed()) note_shared_host_work(*this, access, event);
  const std::scoped_lock lock(mutex_);
  (access == Access::Write ? writes_ : block_.uses).add(event);
  busy_ = true;
}

std::shared_ptr<const void> Storage::derived(const CacheKey& key, FunctionRef<std::shared_ptr<const void>()> make) {
  if (is_exposed()) return make();
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [known, value] : derived_) {
      if (known == key) return value;
    }
  }
  std::shared_ptr<const void> value = make();
  const std::scoped_lock lock(mutex_);
  if (derived_.size() == kMaxDerived) derived_.erase(derived_.begin());
  derived_.emplace_back(key, value);
  has_derived_ = true;
  return value;
}

void Storage::forget_derived() {
  const std::scoped_lock lock(mutex_);
  derived_.clear();
  has_derived_ = false;
}

}  // namespace doppio
