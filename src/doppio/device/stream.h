#pragma once

#include <cstdint>
#include <vector>

#include "doppio/device/gpu_driver.h"

namespace doppio {

class Timeline;
class Stream;

/// A point in a stream's work. It is a sequence number: a driver event is made only when someone asks.
/// The default one has already happened.
class Event {
 public:
  Event() = default;

  /// Asks the device if need be.
  bool done() const;
  /// Answers from what is known already, at no cost.
  bool known_done() const;
  void wait() const;

  bool is_on(Stream stream) const;
  /// Whether it is on the same stream as the other, and not later.
  bool precedes(Event other) const { return timeline_ == other.timeline_ && sequence_ <= other.sequence_; }
  /// Makes a fork wait for this event, so that no child inherits host memory that is half written.
  void finish_before_fork() const;

  /// Stands for all work so far on a device, including that on streams unknown to doppio.
  static Event all_work(Device device);

 private:
  friend class Stream;
  friend class Events;
  Event(Timeline* timeline, uint64_t sequence) : timeline_(timeline), sequence_(sequence) {}

  Timeline* timeline_ = nullptr;
  uint64_t sequence_ = 0;
};

/// An ordered queue of work on a GPU. The default-constructed one is the host, where work is done at once.
class Stream {
 public:
  Stream() = default;

  /// CUDA's legacy default stream, which PyTorch and CuPy also start on.
  static Stream default_for(Device device);
  /// This thread's stream for the device: the default one, unless a StreamScope is open.
  static Stream current(Device device);
  /// The next of a pool of 32 streams that do not synchronise with the default one.
  static Stream create(Device device);
  /// Another library's stream. It must live while doppio puts work on it, but no longer.
  static Stream wrap(Device device, NativeStream native);

  /// The stream on which a Recording is made.
  static Stream for_recording(Device device);
  /// Makes this the thread's current stream on its device, and returns the one that was.
  Stream make_current() const;

  bool is_host() const { return timeline_ == nullptr; }
  /// Whether another library may destroy it.
  bool is_borrowed() const;
  bool is_recording() const;
  /// Fails if it is recording, for what cannot be part of a Recording.
  void require_running() const;
  Device device() const;
  NativeStream native() const;

  /// The end of the work queued so far. It is cheap, but waiting for it may also wait for later work.
  Event mark() const;
  /// The end of the work queued so far, exactly.
  Event record() const;
  /// Orders later work on this stream after the event.
  void wait(Event event) const;
  void synchronize() const;

  /// Queues a copy between device memory and device or pinned memory.
  void copy_bytes(void* dst, const void* src, int64_t bytes) const;

  bool operator==(const Stream&) const = default;

 private:
  friend class Event;
  explicit Stream(Timeline* timeline) : timeline_(timeline) {}

  Timeline* timeline_ = nullptr;
};

/// The latest unfinished event of each stream that uses something.
class Events {
 public:
  void add(Event event);
  bool empty() const { return events_.empty(); }
  void clear() { events_.clear(); }
  auto begin() const { return events_.begin(); }
  auto end() const { return events_.end(); }

  bool done() const;
  bool known_done() const;
  void wait() const;

 private:
  std::vector<Event> events_;
};

class StreamScope {
 public:
  explicit StreamScope(Stream stream) : previous_(stream.make_current()) {}
  ~StreamScope() { previous_.make_current(); }
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;

 private:
  Stream previous_;
};

/// Waits for all work on the device.
void synchronize(Device device);

}  // namespace doppio
