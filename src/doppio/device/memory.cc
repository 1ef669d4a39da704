#include "doppio/device/memory.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <list>

#include "doppio/base/error.h"
#include "doppio/base/integers.h"
#include "doppio/device/cpu/host.h"
#include "doppio/device/sim/driver.h"

namespace doppio {
namespace {

constexpr int64_t kPage = 4 * kKiB;
constexpr int64_t kGpuGranule = 512;
constexpr int64_t kStagingCache = 128 * kMiB;

// Pools are never destroyed: tensors in static objects may outlive them, and CUDA may be gone by then.
std::array<std::atomic<CachingAllocator*>, kMaxGpus> gpu_pools;
std::atomic<int64_t> chosen_cache_limit = -1;

int64_t host_cache_limit() { return std::max(cpu::physical_memory() / 8, kGiB); }

/// Our own pages, registered, and not cudaHostAlloc's: those are missing from a forked child.
CachingAllocator::Source pinned_source(std::string name) {
  const auto acquire = [](int64_t bytes) -> void* {
    GpuDriver& driver = gpu_driver();
    const auto unmap = [bytes](void* memory) { cpu::unmap_pages(memory, bytes); };
    std::unique_ptr<void, decltype(unmap)> pages(cpu::map_pages(bytes), unmap);
    return pages && driver.pin(pages.get(), bytes) ? pages.release() : nullptr;
  };
  const auto release = [](void* memory, int64_t bytes) {
    if (!gpu_lost_to_fork()) gpu_driver().unpin(memory);
    cpu::unmap_pages(memory, bytes);
  };
  return {std::move(name), kPage, acquire, release};
}

std::unique_ptr<CachingAllocator> make_gpu_pool(Device device) {
  const auto acquire = [device](int64_t bytes) { return gpu_driver().allocate(device.index, bytes); };
  const auto release = [device](void* memory, int64_t bytes) {
    if (!gpu_lost_to_fork()) gpu_driver().release(device.index, memory, bytes);
  };
  const int64_t chosen = chosen_cache_limit;
  return std::make_unique<CachingAllocator>(CachingAllocator::Source{to_string(device), kGpuGranule, acquire, release},
                                            chosen >= 0 ? chosen : device_info(device).memory_bytes / 4);
}

std::map<std::string, CachingAllocator*> pools() {
  std::map<std::string, CachingAllocator*> all{
      {"cpu", &memory_of(Device::cpu())}, {"pinned", &pinned_memory()}, {"staging", &staging_memory()}};
  for (int i = 0; i < kMaxGpus; ++i) {
    if (gpu_pools[i] != nullptr) all[to_string(Device::cuda(i))] = gpu_pools[i];
  }
  return all;
}

struct Loans {
  std::atomic<bool> any = false;
  ForkSafeMutex mutex;
  std::list<std::pair<Events, std::shared_ptr<void>>> waiting;
};

Loans& loans() {
  static auto* const instance = new Loans;
  return *instance;
}

}  // namespace

CachingAllocator& memory_of(Device device) {
  if (device.is_cpu()) {
    static auto* const pool =
        new CachingAllocator({"host", kPage, cpu::map_pages, cpu::unmap_pages}, host_cache_limit());
    return *pool;
  }
  std::atomic<CachingAllocator*>& slot = gpu_pools.at(device.index);
  if (slot == nullptr) {
    auto fresh = make_gpu_pool(device);
    CachingAllocator* none = nullptr;
    if (slot.compare_exchange_strong(none, fresh.get())) return *fresh.release();
  }
  return *slot;
}

CachingAllocator& pinned_memory() {
  static auto* const pool =
      new CachingAllocator(pinned_source("pinned"), host_cache_limit(), std::max(cpu::physical_memory() / 2, 2 * kGiB));
  return *pool;
}

CachingAllocator& staging_memory() {
  static auto* const pool = new CachingAllocator(pinned_source("staging"), kStagingCache);
  return *pool;
}

Block allocate_reclaiming(CachingAllocator& pool, int64_t bytes, Stream stream) {
  try {
    return pool.allocate(bytes, stream);
  } catch (const OutOfMemory&) {
    if (!loans().any) throw;
  }
  Events uses;
  {
    const std::scoped_lock lock(loans().mutex);
    for (const auto& [events, owner] : loans().waiting) {
      for (const Event event : events) uses.add(event);
    }
  }
  uses.wait();
  release_finished();
  return pool.allocate(bytes, stream);
}

Block allocate_on(Stream stream, int64_t bytes) {
  stream.require_running();
  Block block = allocate_reclaiming(memory_of(stream.device()), bytes, stream);
  if (!stream.is_host() && gpus_are_simulated()) {
    sim::poison(stream.device().index, stream.native(), block.data, bytes, block.bytes);
    block.uses.add(stream.mark());
  }
  return block;
}

std::map<std::string, MemoryStats> memory_stats() {
  release_finished();
  std::map<std::string, MemoryStats> stats;
  for (const auto& [name, pool] : pools()) stats[name] = pool->stats();
  return stats;
}

void empty_cache() {
  for (const auto& [name, pool] : pools()) pool->empty_cache();
  release_finished();
}

void set_cache_limit(int64_t bytes) {
  for (const auto& [name, pool] : pools()) {
    if (pool != &staging_memory()) pool->set_cache_limit(bytes);
  }
  chosen_cache_limit = bytes;
}

void set_pinned_limit(int64_t bytes) { pinned_memory().set_total_limit(bytes); }

void release_after(Events uses, std::shared_ptr<void> owner) {
  const std::scoped_lock lock(loans().mutex);
  loans().waiting.emplace_back(std::move(uses), std::move(owner));
  loans().any = true;
}

void release_finished() {
  Loans& all = loans();
  if (!all.any.load(std::memory_order_relaxed)) return;
  decltype(all.waiting) finished;  // destroyed after the lock is released
  const std::scoped_lock lock(all.mutex);
  // Only the oldest unfinished loan is asked about, so that a long queue costs one driver call.
  bool ask = true;
  for (auto loan = all.waiting.begin(); loan != all.waiting.end();) {
    const bool done = ask ? (ask = loan->first.done()) : loan->first.known_done();
    const auto current = loan++;
    if (done) finished.splice(finished.end(), all.waiting, current);
  }
  all.any = !all.waiting.empty();
}

void release_after_work(CachingAllocator& pool, Block block, Stream stream) noexcept {
  try {
    block.uses.add(stream.mark());
    pool.free(std::move(block));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a broken device fails the next call on it
  }
}

}  // namespace doppio
