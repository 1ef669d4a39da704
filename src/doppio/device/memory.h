// The process's memory pools.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "doppio/device/allocator.h"

namespace doppio {

/// Enough for every kernel and library, for parts of one allocation.
inline constexpr int64_t kBufferAlignment = 256;

/// A device's own memory. For the CPU that is pageable memory.
CachingAllocator& memory_of(Device device);
/// Host memory that GPUs can copy to and from on their own.
CachingAllocator& pinned_memory();
/// The pinned chunks that transfers pass through. They have their own pool, so that no limit can stop a transfer.
CachingAllocator& staging_memory();

/// If the pool is full, waits for the work on foreign arrays, which may be all that holds its memory, and tries again.
Block allocate_reclaiming(CachingAllocator& pool, int64_t bytes, Stream stream);
/// From `memory_of(stream.device())`. On a simulated GPU the block is poisoned.
Block allocate_on(Stream stream, int64_t bytes);
/// Frees a block that the work queued on `stream` so far may use.
void release_after_work(CachingAllocator& pool, Block block, Stream stream) noexcept;

/// By pool: "cpu", "pinned", "staging", and "cuda:N" for each GPU in use.
std::map<std::string, MemoryStats> memory_stats();
/// Returns all cached memory to the system.
void empty_cache();
/// Bounds the freed memory that each pool keeps.
void set_cache_limit(int64_t bytes);
/// Bounds pinned tensors and their cache together.
void set_pinned_limit(int64_t bytes);

/// Keeps another library's memory alive until doppio's work on it ends.
void release_after(Events uses, std::shared_ptr<void> owner);
/// Lets go of the owners whose work has ended. It runs their destructors, so no lock may be held.
void release_finished();

}  // namespace doppio
