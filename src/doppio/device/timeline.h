#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "doppio/device/gpu_driver.h"

namespace doppio {

/// The state behind a Stream: it numbers points in the work, and knows which have been reached. Never destroyed.
class Timeline {
 public:
  enum class Kind : uint8_t {
    Owned,
    Borrowed,    ///< may be destroyed at any time, so each point gets its driver event at once
    Recording,   ///< runs nothing, so each of its points is reached already
    WholeDevice  ///< not a stream: a point is reached by synchronising the device
  };

  Timeline(int device, NativeStream native, Kind kind) : device(device), native(native), kind(kind) {}

  const int device;
  NativeStream const native;
  const Kind kind;

  uint64_t mark() { return kind == Kind::Borrowed ? record() : kind == Kind::Recording ? 0 : ++issued_; }
  uint64_t record();
  uint64_t issued() const { return issued_; }

  bool known_reached(uint64_t sequence) const { return reached_.load(std::memory_order_acquire) >= sequence; }
  bool reached(uint64_t sequence);
  void wait(uint64_t sequence);
  void make_wait(const Timeline& waiter, uint64_t sequence);
  void synchronize();
  void note_reached(uint64_t sequence);

  void finish_before_fork(uint64_t sequence);
  void prepare_fork() { wait(before_fork_); }

 private:
  /// Shared, so that an event is not recorded again while another thread waits for it.
  using Handle = std::shared_ptr<NativeEvent>;

  struct Marker {
    uint64_t sequence;
    Handle event;
  };

  // These need the mutex.
  const Marker& add_marker();
  const Marker* find_marker(uint64_t sequence);
  const Marker& covering_marker(uint64_t sequence);

  std::atomic<uint64_t> issued_ = 0;
  std::atomic<uint64_t> reached_ = 0;
  std::atomic<uint64_t> before_fork_ = 0;
  std::mutex mutex_;
  std::deque<Marker> markers_;
  std::vector<Handle> spare_events_;
};

}  // namespace doppio
