#include "doppio/tensor/staging.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <optional>

#include "doppio/base/integers.h"
#include "doppio/base/parallel.h"
#include "doppio/device/memory.h"

namespace doppio {
namespace {

int64_t knob(const char* name, int64_t fallback) { const char* v = std::getenv(name); return v ? std::atoll(v) : fallback; }
#define kLargestChunk knob("K_MAXCHUNK", 2 * kMiB)
#define kSmallestChunk knob("K_MINCHUNK", 256 * kKiB)
#define kMaxWorkers knob("K_WORKERS", 12)
#define kHostBytesPerWorker knob("K_PERWORKER", 128 * kKiB)
#define kChunksPerWorker knob("K_CPW", 2)

/// A pinned block that is not reused until the bus has finished with it.
class Chunk {
 public:
  Chunk(int64_t begin, int64_t end, int64_t capacity)
      : begin_(begin), end_(end), block_(staging_memory().allocate(capacity)) {}
  ~Chunk() { staging_memory().free(std::move(block_)); }
  Chunk(const Chunk&) = delete;
  Chunk& operator=(const Chunk&) = delete;

  void apply(ChunkWork work) const { work(block_.data, begin_, end_); }
  void send(const Staged& transfer) {
    transfer.stream.copy_bytes(transfer.device_memory + begin_, block_.data, end_ - begin_);
    note_use(transfer);
  }
  void request(const Staged& transfer) {
    transfer.stream.copy_bytes(block_.data, transfer.device_memory + begin_, end_ - begin_);
    note_use(transfer);
  }
  void wait() const { block_.uses.wait(); }

 private:
  void note_use(const Staged& transfer) {
    const bool only_chunk = end_ - begin_ == transfer.bytes;
    block_.uses.add(only_chunk ? transfer.stream.mark() : transfer.stream.record());
  }

  int64_t begin_;
  int64_t end_;
  Block block_;
};

/// Deals a transfer's chunks to whichever thread asks next.
class Dealer {
 public:
  explicit Dealer(const Staged& transfer)
      : bytes_(transfer.bytes),
        workers_(std::clamp<int64_t>(transfer.host_bytes / kHostBytesPerWorker, 1, std::min<int64_t>(kMaxWorkers, available_threads()))) {
    // Chunks are sized by the host work in them, and are powers of two so that the pool holds few sizes.
    const int64_t by_work = std::max(kSmallestChunk / std::max<int64_t>(transfer.host_bytes / bytes_, 1), 4 * kKiB);
    const auto share = static_cast<uint64_t>(bytes_ / (workers_ * kChunksPerWorker));
    const auto size = static_cast<int64_t>(std::max(std::bit_floor(share), std::bit_floor(static_cast<uint64_t>(by_work))));
    chunk_ = std::min({size, kLargestChunk, static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(bytes_)))});
  }

  int64_t workers() const { return std::min(workers_, ceil_div(bytes_, chunk_)); }

  bool deal(std::optional<Chunk>& chunk) {
    chunk.reset();
    const int64_t begin = next_.fetch_add(chunk_);
    if (begin < bytes_) chunk.emplace(begin, std::min(begin + chunk_, bytes_), chunk_);
    return chunk.has_value();
  }

 private:
  int64_t bytes_;
  int64_t workers_;
  int64_t chunk_;
  std::atomic<int64_t> next_ = 0;
};

}  // namespace

void upload_staged(const Staged& transfer, ChunkWork fill) {
  Dealer dealer(transfer);
  parallel_workers(dealer.workers(), [&](int, int) {
    for (std::optional<Chunk> chunk; dealer.deal(chunk);) {
      chunk->apply(fill);
      chunk->send(transfer);
    }
  });
}

void download_staged(const Staged& transfer, ChunkWork drain) {
  Dealer dealer(transfer);
  parallel_workers(dealer.workers(), [&](int, int) {
    std::optional<Chunk> chunks[2];
    if (dealer.deal(chunks[0])) chunks[0]->request(transfer);
    for (int turn = 0; chunks[turn]; turn ^= 1) {
      std::optional<Chunk>& next = chunks[turn ^ 1];
      chunks[turn]->wait();
      if (dealer.deal(next)) next->request(transfer);
      chunks[turn]->apply(drain);
    }
  });
}

}  // namespace doppio
