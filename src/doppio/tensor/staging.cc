#include "doppio/tensor/staging.h"

#include <immintrin.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <deque>
#include <thread>

#include "doppio/base/helpers.h"
#include "doppio/base/integers.h"
#include "doppio/base/parallel.h"
#include "doppio/device/memory.h"

namespace doppio {
namespace {

constexpr int64_t kRingBytes = 16 * kMiB;
constexpr int64_t kShortestCopy = 512 * kKiB;
constexpr int64_t kLargestPiece = 128 * kKiB;
constexpr int64_t kPiecesPerWorker = 4;
constexpr int64_t kSmallestShared = 128 * kKiB;
constexpr int64_t kHostBytesPerWorker = 32 * kKiB;
/// For plain copies. More threads only take memory bandwidth from the bus.
constexpr int64_t kWorkersPerBus = 8;
constexpr int64_t kMaxPiecesInRing = 512;

int64_t power_of_two_below(int64_t value) { return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(value))); }

/// Spins, since most waits last microseconds, and sleeps once the GPU proves to be busy with other work.
class Backoff {
 public:
  void reset() { spins_ = 0; }
  void pause() {
    constexpr int kSpins = 4096;
    ++spins_ < kSpins ? _mm_pause() : std::this_thread::sleep_for(std::chrono::microseconds(20));
  }

 private:
  int spins_ = 0;
};

/// A power of two, so that the pool holds few sizes. It is not reused until the bus has finished with it.
class PinnedBlock {
 public:
  explicit PinnedBlock(const Staged& transfer)
      : stream_(transfer.stream),
        capacity_(std::min(power_of_two_below(2 * transfer.bytes - 1), kRingBytes)),
        block_(staging_memory().allocate(capacity_)) {}
  ~PinnedBlock() { release_after_work(staging_memory(), std::move(block_), idle_ ? Stream() : stream_); }
  PinnedBlock(const PinnedBlock&) = delete;
  PinnedBlock& operator=(const PinnedBlock&) = delete;

  int64_t capacity() const { return capacity_; }
  std::byte* at(int64_t position) const { return block_.data + (position & (capacity_ - 1)); }
  void mark_idle() { idle_ = true; }

 private:
  Stream stream_;
  int64_t capacity_;
  Block block_;
  bool idle_ = false;
};

int64_t workers_for(const Staged& transfer) {
  if (transfer.host_bytes < kSmallestShared) return 1;
  const int64_t to_fill_the_bus = kWorkersPerBus * ceil_div(transfer.host_bytes, transfer.bytes);
  return std::min<int64_t>({transfer.host_bytes / kHostBytesPerWorker, to_fill_the_bus, available_threads()});
}

/// Positions count bytes from the start of the transfer, and only grow.
class Ring {
 public:
  Ring(const Staged& transfer, const PinnedBlock& block, int64_t workers)
      : transfer_(transfer),
        block_(block),
        workers_(workers),
        piece_(std::max({std::min(power_of_two_below(transfer.bytes / (workers * kPiecesPerWorker)), kLargestPiece),
                         block.capacity() / kMaxPiecesInRing, kChunkAlignment})) {}

  /// How far the bus has been given copies, and how far it has finished those.
  int64_t queued() const { return queued_; }
  int64_t moved() {
    for (; !copies_.empty() && copies_.front().first.done(); copies_.pop_front()) moved_ = copies_.front().second;
    return moved_;
  }
  /// How far all pieces have been filled or drained.
  int64_t worked() {
    while (finished_[worked_ % kMaxPiecesInRing].load(std::memory_order_acquire) == worked_ + 1) ++worked_;
    return std::min(worked_ * piece_, transfer_.bytes);
  }

  /// Where a copy from `queued()` ends if it has about `bytes`, whole pieces, and does not pass the ring's end.
  int64_t copy_end(int64_t bytes) const {
    const int64_t length = round_up(std::clamp(bytes, kShortestCopy, kRingBytes / 4), piece_);
    return std::min({queued_ + length, round_up(queued_ + 1, block_.capacity()), transfer_.bytes});
  }
  void queue(ChunkWork copy, int64_t end) {
    copy(block_.at(queued_), queued_, end);
    queued_ = end;
  }
  void watch_last_copy() { copies_.emplace_back(transfer_.stream.record(), queued_); }
  void wait_for_first_copy() const { copies_.front().first.wait(); }

  /// Lets the threads work on pieces that end by `position`.
  void open_until(int64_t position) { open_.store(position, std::memory_order_release); }

  /// Works on all pieces. Between its own, the calling thread calls `steer`, until that returns true.
  void run(ChunkWork work, FunctionRef<bool()> steer) {
    run_with_helpers(workers_ - 1, [&](bool is_caller) {
      try {
        for (Backoff backoff; !failed_ && !(is_caller ? steer() : next_ >= transfer_.bytes);) {
          try_piece(work) ? backoff.reset() : backoff.pause();
        }
      } catch (...) {
        failed_ = true;
        throw;
      }
    });
  }

 private:
  bool try_piece(ChunkWork work) {
    int64_t begin = next_.load(std::memory_order_relaxed);
    int64_t end = 0;
    do {
      end = std::min(begin + piece_, transfer_.bytes);
      if (begin == end || end > open_.load(std::memory_order_acquire)) return false;
    } while (!next_.compare_exchange_weak(begin, end));
    work(block_.at(begin), begin, end);
    finished_[begin / piece_ % kMaxPiecesInRing].store(begin / piece_ + 1, std::memory_order_release);
    return true;
  }

  const Staged& transfer_;
  const PinnedBlock& block_;
  int64_t workers_;
  int64_t piece_;

  alignas(64) std::atomic<int64_t> next_ = 0;
  std::atomic<int64_t> open_ = 0;
  std::atomic<bool> failed_ = false;
  alignas(64) std::atomic<int64_t> finished_[kMaxPiecesInRing] = {};  // the last piece in each place, plus 1

  // Only the calling thread uses these.
  std::deque<std::pair<Event, int64_t>> copies_;
  int64_t queued_ = 0;
  int64_t moved_ = 0;
  int64_t worked_ = 0;  // in pieces
};

}  // namespace

void upload_staged(const Staged& transfer, ChunkWork fill, ChunkWork send) {
  const PinnedBlock block(transfer);
  const int64_t workers = workers_for(transfer);
  if (workers == 1 && transfer.bytes <= kShortestCopy) {
    fill(block.at(0), 0, transfer.bytes);
    return send(block.at(0), 0, transfer.bytes);
  }
  Ring ring(transfer, block, workers);
  ring.open_until(block.capacity());
  ring.run(fill, [&] {
    // Short copies at the start get the bus going, and at the end leave it little to finish.
    const int64_t end = ring.copy_end(std::min(ring.queued(), transfer.bytes - ring.queued()) / 2);
    if (ring.worked() >= end) {
      ring.queue(send, std::max(end, ring.copy_end(ring.worked() - ring.queued())));
      if (block.capacity() < transfer.bytes) ring.watch_last_copy();
    }
    ring.open_until(ring.moved() + block.capacity());
    return ring.queued() == transfer.bytes;
  });
}

void download_staged(const Staged& transfer, ChunkWork request, ChunkWork drain) {
  PinnedBlock block(transfer);
  const int64_t workers = workers_for(transfer);
  if (workers == 1 && transfer.bytes <= kShortestCopy) {
    request(block.at(0), 0, transfer.bytes);
    transfer.stream.synchronize();
    block.mark_idle();
    return drain(block.at(0), 0, transfer.bytes);
  }
  Ring ring(transfer, block, workers);
  const auto request_what_fits = [&] {
    while (ring.queued() < transfer.bytes) {
      // Short copies at the end leave the threads little to finish.
      const int64_t end = ring.copy_end((transfer.bytes - ring.queued()) / 3);
      if (end > ring.worked() + block.capacity()) return;
      ring.queue(request, end);
      ring.watch_last_copy();
    }
  };
  request_what_fits();
  ring.wait_for_first_copy();
  ring.open_until(ring.moved());
  ring.run(drain, [&] {
    ring.open_until(ring.moved());
    request_what_fits();
    return ring.worked() == transfer.bytes;
  });
  block.mark_idle();
}

void upload_staged(const Staged& transfer, ChunkWork fill, std::byte* dst) {
  upload_staged(transfer, fill, [&](std::byte* chunk, int64_t begin, int64_t end) {
    transfer.stream.copy_bytes(dst + begin, chunk, end - begin);
  });
}

void download_staged(const Staged& transfer, const std::byte* src, ChunkWork drain) {
  download_staged(
      transfer,
      [&](std::byte* chunk, int64_t begin, int64_t end) {
        transfer.stream.copy_bytes(chunk, src + begin, end - begin);
      },
      drain);
}

}  // namespace doppio
