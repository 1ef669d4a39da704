// Pageable memory reaches a GPU through pinned chunks, which threads fill or drain while the bus moves others.
#pragma once

#include "doppio/base/function_ref.h"
#include "doppio/device/stream.h"

namespace doppio {

/// Handles bytes [begin, end) of a transfer, which lie at the start of `chunk`. Bounds are multiples of 256,
/// except the last. It is called from several threads.
using ChunkWork = FunctionRef<void(std::byte* chunk, int64_t begin, int64_t end)>;

struct Staged {
  Stream stream;
  std::byte* device_memory;
  int64_t bytes;
  /// The host memory that the work touches, which decides how many threads are worth waking.
  int64_t host_bytes;
};

/// Returns once every chunk is filled and queued. The bus may still be moving the last ones.
void upload_staged(const Staged& transfer, ChunkWork fill);

/// Returns once every chunk is drained.
void download_staged(const Staged& transfer, ChunkWork drain);

}  // namespace doppio
