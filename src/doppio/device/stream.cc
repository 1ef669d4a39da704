#include "doppio/device/stream.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include <optional>
#include "doppio/base/check.h"
#include "doppio/base/integers.h"
#include "doppio/device/timeline.h"

namespace doppio {
namespace {

constexpr size_t kPoolSize = 32;

/// cudaStreamLegacy is 1 and cudaStreamPerThread 2. The legacy stream is ordered with every per-thread one.
constexpr int64_t kLastDefaultHandle = 2;

struct DeviceStreams {
  explicit DeviceStreams(int device)
      : default_stream(device, nullptr, Timeline::Kind::Owned),
        whole_device(device, nullptr, Timeline::Kind::WholeDevice) {}

  std::vector<Timeline*> all() {
    const std::scoped_lock lock(mutex);
    std::vector<Timeline*> timelines{&default_stream, &whole_device};
    for (auto& [native, timeline] : others) timelines.push_back(&timeline);
    return timelines;
  }

  Timeline default_stream;
  Timeline whole_device;
  std::mutex mutex;
  std::map<NativeStream, Timeline> others;
  std::vector<Timeline*> pool;
  size_t handed_out = 0;
  std::optional<Timeline> recording;
};

std::array<std::atomic<DeviceStreams*>, kMaxGpus> streams_by_device;
thread_local std::array<Timeline*, kMaxGpus> current_streams;

void prepare_fork() noexcept {
  if (gpu_lost_to_fork()) return;
  for (DeviceStreams* streams : streams_by_device) {
    if (streams == nullptr) continue;
    try {
      for (Timeline* timeline : streams->all()) timeline->prepare_fork();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the parent's next GPU call reports it
    }
  }
}

DeviceStreams& streams_of(Device device) {
  require_device(device);
  std::atomic<DeviceStreams*>& slot = streams_by_device[device.index];
  if (slot == nullptr) {
    static std::once_flag once;
    std::call_once(once, pthread_atfork, prepare_fork, nullptr, nullptr);
    auto fresh = std::make_unique<DeviceStreams>(device.index);
    DeviceStreams* none = nullptr;
    if (slot.compare_exchange_strong(none, fresh.get())) return *fresh.release();
  }
  return *slot;
}

}  // namespace

bool Event::done() const { return timeline_ == nullptr || timeline_->reached(sequence_); }
bool Event::known_done() const { return timeline_ == nullptr || timeline_->known_reached(sequence_); }
bool Event::is_on(Stream stream) const { return timeline_ == stream.timeline_; }

void Event::wait() const {
  if (timeline_ != nullptr) timeline_->wait(sequence_);
}

void Event::finish_before_fork() const {
  if (timeline_ != nullptr) timeline_->finish_before_fork(sequence_);
}

Event Event::all_work(Device device) {
  Timeline& timeline = streams_of(device).whole_device;
  return {&timeline, timeline.mark()};
}

Stream Stream::default_for(Device device) {
  return device.is_cpu() ? Stream() : Stream(&streams_of(device).default_stream);
}

Stream Stream::current(Device device) {
  if (device.is_cpu()) return {};
  const Stream fallback = default_for(device);
  Timeline* chosen = current_streams[device.index];
  return chosen != nullptr ? Stream(chosen) : fallback;
}

Stream Stream::create(Device device) {
  if (device.is_cpu()) return {};
  DeviceStreams& streams = streams_of(device);
  const std::scoped_lock lock(streams.mutex);
  if (streams.pool.size() < kPoolSize) {
    NativeStream native = gpu_driver().create_stream(device.index);
    streams.pool.push_back(
        &streams.others.try_emplace(native, device.index, native, Timeline::Kind::Owned).first->second);
  }
  return Stream(streams.pool[streams.handed_out++ % kPoolSize]);
}

Stream Stream::wrap(Device device, NativeStream native) {
  require(device.is_gpu(), "only a GPU has streams to wrap");
  require(address_of(native) >= 0, "{} is not a stream", address_of(native));
  if (address_of(native) <= kLastDefaultHandle) return default_for(device);
  DeviceStreams& streams = streams_of(device);
  const std::scoped_lock lock(streams.mutex);
  return Stream(&streams.others.try_emplace(native, device.index, native, Timeline::Kind::Borrowed).first->second);
}

Stream Stream::for_recording(Device device) {
  DeviceStreams& streams = streams_of(device);
  const std::scoped_lock lock(streams.mutex);
  if (!streams.recording)
    streams.recording.emplace(device.index, gpu_driver().create_stream(device.index), Timeline::Kind::Recording);
  return Stream(&*streams.recording);
}

Stream Stream::make_current() const {
  if (is_host()) return {};
  Timeline* previous = std::exchange(current_streams[timeline_->device], timeline_);
  return Stream(previous != nullptr ? previous : &streams_by_device[timeline_->device].load()->default_stream);
}

bool Stream::is_borrowed() const { return !is_host() && timeline_->kind == Timeline::Kind::Borrowed; }
bool Stream::is_recording() const { return !is_host() && timeline_->kind == Timeline::Kind::Recording; }
void Stream::require_running() const { require(!is_recording(), "this work cannot be recorded"); }
Device Stream::device() const { return is_host() ? Device::cpu() : Device::cuda(timeline_->device); }
NativeStream Stream::native() const { return is_host() ? nullptr : timeline_->native; }
Event Stream::mark() const { return is_host() ? Event() : Event(timeline_, timeline_->mark()); }
Event Stream::record() const {
  require_running();
  return is_host() ? Event() : Event(timeline_, timeline_->record());
}

void Stream::wait(Event event) const {
  if (is_host()) return event.wait();
  if (event.timeline_ != nullptr && !is_recording()) event.timeline_->make_wait(*timeline_, event.sequence_);
}

void Stream::synchronize() const {
  require_running();
  if (!is_host()) timeline_->synchronize();
}

void Stream::copy_bytes(void* dst, const void* src, int64_t bytes) const {
  gpu_driver().copy(timeline_->device, timeline_->native, dst, src, bytes);
}

void Events::add(Event event) {
  for (Event& held : events_) {
    if (held.timeline_ != event.timeline_) continue;
    held.sequence_ = std::max(held.sequence_, event.sequence_);
    return;
  }
  std::erase_if(events_, [](Event held) { return held.known_done(); });
  if (!event.known_done()) events_.push_back(event);
}

bool Events::done() const { return std::ranges::all_of(events_, &Event::done); }

bool Events::known_done() const { return std::ranges::all_of(events_, &Event::known_done); }

void Events::wait() const {
  for (const Event event : events_) event.wait();
}

void synchronize(Device device) {
  if (device.is_cpu()) return;
  std::vector<std::pair<Timeline*, uint64_t>> points;
  for (Timeline* timeline : streams_of(device).all()) points.emplace_back(timeline, timeline->issued());
  gpu_driver().synchronize(device.index);
  for (const auto& [timeline, sequence] : points) timeline->note_reached(sequence);
}

}  // namespace doppio
