// Pageable memory reaches a GPU through a ring of pinned memory. Several threads fill or drain it in small pieces,
// while the calling thread alone queues long copies on the bus: threads that all call the driver wait for its lock.
#pragma once

#include "doppio/base/function_ref.h"
#include "doppio/device/stream.h"

namespace doppio {

/// Handles bytes [begin, end) of a transfer, which lie at the start of `chunk`. Bounds are multiples of
/// kChunkAlignment, except the last.
using ChunkWork = FunctionRef<void(std::byte* chunk, int64_t begin, int64_t end)>;

/// Also what DLPack asks of a tensor's address.
inline constexpr int64_t kChunkAlignment = 256;

struct Staged {
  Stream stream;
  int64_t bytes;
  /// The host memory that the work touches, which decides how many threads are worth waking.
  int64_t host_bytes;
};

/// `send` queues the copy of a chunk to the GPU. The bus may still be moving the last ones on return.
void upload_staged(const Staged& transfer, ChunkWork fill, ChunkWork send);

/// `request` queues the copy of a chunk from the GPU. All are drained on return.
void download_staged(const Staged& transfer, ChunkWork request, ChunkWork drain);

/// The same for one run of device memory.
void upload_staged(const Staged& transfer, ChunkWork fill, std::byte* dst);
void download_staged(const Staged& transfer, const std::byte* src, ChunkWork drain);

}  // namespace doppio
