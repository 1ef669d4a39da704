#include "doppio/device/allocator.h"

#include <algorithm>
#include <bit>

#include "doppio/base/check.h"
#include "doppio/base/integers.h"
#include "doppio/base/sanitizers.h"
#include "doppio/device/sim/failures.h"

namespace doppio {
namespace {

/// With this many blocks of one size waiting for their work, or a quarter of the cache, the oldest is awaited
/// instead of making another.
constexpr size_t kMaxBusyBlocks = 24;
constexpr int64_t kSmallBlock = 64 * kKiB;

/// Sixteen sizes per power of two, so a block wastes at most a sixteenth.
int64_t size_class(int64_t bytes, int64_t granule) {
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 16);
  return round_up(std::max<int64_t>(bytes, 1), std::max(step, granule));
}

/// Work that is still queued may need the whole block, and then a simulated stream sets the fence in its turn.
Block fenced(Block block, int64_t usable) {
  if (sanitizers::kWatchAddresses && block.uses.known_done()) sanitizers::fence(block.data, usable, block.bytes);
  return block;
}

}  // namespace

CachingAllocator::CachingAllocator(Source source, int64_t cache_limit, int64_t total_limit)
    : source_(std::move(source)), stats_{.cache_limit = cache_limit, .total_limit = total_limit} {}

Block CachingAllocator::allocate(int64_t bytes, Stream stream) {
  if (sim::should_fail()) throw OutOfMemory(text("out of {} memory: a simulated failure", source_.name));
  const int64_t rounded = size_class(bytes, source_.granule);
  if (auto block = take_cached(rounded, stream)) {
    for (const Event use : block->uses) {
      if (!use.is_on(stream)) use.wait();
    }
    return fenced(std::move(*block), bytes);
  }
  if (auto block = acquire(rounded)) return fenced(std::move(*block), bytes);
  empty_cache();
  if (auto block = acquire(rounded)) return fenced(std::move(*block), bytes);

  const MemoryStats now = stats();
  const std::string limit = rounded > now.total_limit - now.used_bytes ? text(", limit {}", now.total_limit) : "";
  throw OutOfMemory(
      text("out of {} memory: cannot allocate {} bytes ({} in use{})", source_.name, bytes, now.used_bytes, limit));
}

std::optional<Block> CachingAllocator::take_cached(int64_t bytes, Stream stream) {
  const auto is_free = [&](const Cached& cached) {
    return std::ranges::all_of(cached.block.uses, [&](Event use) { return use.is_on(stream) || use.known_done(); });
  };
  const std::scoped_lock lock(mutex_);
  for (auto size = by_size_.lower_bound(bytes); size != by_size_.end() && size->first <= bytes + bytes / 2; ++size) {
    std::deque<Cached>& list = size->second;
    if (list.empty()) continue;
    // The newest block is the likeliest to be in a processor's cache, and the oldest to have finished its work.
    const auto newest = std::find_if(list.rbegin(), list.rend(), is_free);
    if (newest != list.rend()) return take(list, std::prev(newest.base()));
    const bool enough =
        list.size() >= kMaxBusyBlocks || (list.size() >= 2 && std::ssize(list) * size->first >= stats_.cache_limit / 4);
    // Asking the device costs microseconds, so small blocks pile up until one answer frees many.
    const bool worth_asking = size->first > kSmallBlock || list.size() >= kMaxBusyBlocks / 2;
    if (enough || (worth_asking && list.front().block.uses.done())) return take(list, list.begin());
  }
  return std::nullopt;
}

Block CachingAllocator::take(std::deque<Cached>& list, const std::deque<Cached>::iterator& position) {
  Block block = std::move(position->block);
  list.erase(position);
  stats_.cached_bytes -= block.bytes;
  note_use(block.bytes);
  return block;
}

std::optional<Block> CachingAllocator::acquire(int64_t bytes) {
  std::unique_lock lock(mutex_);
  if (bytes > stats_.total_limit - stats_.used_bytes - stats_.cached_bytes) return std::nullopt;
  stats_.used_bytes += bytes;  // held against the limit while the lock is open
  lock.unlock();
  void* memory = nullptr;
  std::exception_ptr failure;
  try {
    memory = source_.acquire(bytes);
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  stats_.used_bytes -= bytes;
  if (failure) std::rethrow_exception(failure);
  if (memory == nullptr) return std::nullopt;
  note_use(bytes);
  ++stats_.system_allocations;
  return Block{static_cast<std::byte*>(memory), bytes, {}};
}

void CachingAllocator::note_use(int64_t bytes) {
  stats_.used_bytes += bytes;
  stats_.peak_bytes = std::max(stats_.peak_bytes, stats_.used_bytes);
}

void CachingAllocator::free(Block block) noexcept {
  try {
    std::unique_lock lock(mutex_);
    stats_.used_bytes -= block.bytes;
    stats_.cached_bytes += block.bytes;
    std::deque<Cached>& list = by_size_[block.bytes];
    list.push_back({fenced(std::move(block), 0), ++clock_});
    const int64_t limit = stats_.cache_limit;
    if (stats_.cached_bytes <= limit) return;
    lock.unlock();
    trim(limit);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a broken device fails the next call on it
  }
}

void CachingAllocator::trim(int64_t cached_bytes) {
  const auto age = [](const auto& entry) { return entry.second.empty() ? UINT64_MAX : entry.second.front().freed_at; };
  for (std::unique_lock lock(mutex_); stats_.cached_bytes > cached_bytes; lock.lock()) {
    std::deque<Cached>& list = std::ranges::min_element(by_size_, {}, age)->second;
    const Block oldest = std::move(list.front().block);
    list.pop_front();
    stats_.cached_bytes -= oldest.bytes;
    lock.unlock();
    oldest.uses.wait();
    source_.release(oldest.data, oldest.bytes);
  }
}

void CachingAllocator::set_cache_limit(int64_t bytes) {
  require(bytes >= 0, "a memory limit cannot be negative, got {}", bytes);
  std::unique_lock lock(mutex_);
  stats_.cache_limit = bytes;
  lock.unlock();
  trim(bytes);
}

void CachingAllocator::set_total_limit(int64_t bytes) {
  require(bytes >= 0, "a memory limit cannot be negative, got {}", bytes);
  std::unique_lock lock(mutex_);
  stats_.total_limit = bytes;
  const int64_t room = std::max<int64_t>(bytes - stats_.used_bytes, 0);
  lock.unlock();
  trim(room);
}

MemoryStats CachingAllocator::stats() {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

}  // namespace doppio
