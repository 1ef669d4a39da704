#include "doppio/device/timeline.h"

#include <algorithm>

namespace doppio {
namespace {

/// Beyond this many, a new marker first asks whether old ones can be reused.
constexpr size_t kUnpolledMarkers = 64;

void raise_to(std::atomic<uint64_t>& value, uint64_t floor) {
  uint64_t seen = value.load();
  while (seen < floor && !value.compare_exchange_weak(seen, floor)) {
  }
}

}  // namespace

void Timeline::note_reached(uint64_t sequence) { raise_to(reached_, sequence); }
void Timeline::finish_before_fork(uint64_t sequence) { raise_to(before_fork_, sequence); }

const Timeline::Marker& Timeline::add_marker() {
  GpuDriver& driver = gpu_driver();
  if (markers_.size() > kUnpolledMarkers) {
    const Marker& middle = markers_[kUnpolledMarkers / 2];
    if (driver.has_happened(*middle.event)) note_reached(middle.sequence);
  }
  for (; !markers_.empty() && known_reached(markers_.front().sequence); markers_.pop_front()) {
    spare_events_.push_back(std::move(markers_.front().event));
  }
  Handle event;
  if (const auto idle = std::ranges::find(spare_events_, 1, &Handle::use_count); idle != spare_events_.end()) {
    std::swap(*idle, spare_events_.back());
    event = std::move(spare_events_.back());
    spare_events_.pop_back();
  } else {
    event = std::make_shared<NativeEvent>(driver.create_event(device));
  }
  // The number is taken first: all work with a lower one was queued before it, and so before the event.
  const uint64_t sequence = ++issued_;
  driver.record(device, native, *event);
  return markers_.emplace_back(Marker{sequence, std::move(event)});
}

const Timeline::Marker* Timeline::find_marker(uint64_t sequence) {
  const auto found = std::ranges::lower_bound(markers_, sequence, {}, &Marker::sequence);
  return found == markers_.end() ? nullptr : &*found;
}

const Timeline::Marker& Timeline::covering_marker(uint64_t sequence) {
  const Marker* marker = find_marker(sequence);
  return marker != nullptr ? *marker : add_marker();
}

uint64_t Timeline::record() {
  const std::scoped_lock lock(mutex_);
  return add_marker().sequence;
}

bool Timeline::reached(uint64_t sequence) {
  // Nothing runs on behalf of a forked child, and what wrote host memory was finished before the fork.
  if (known_reached(sequence) || gpu_lost_to_fork()) return true;
  if (kind == Kind::WholeDevice) return false;
  const std::scoped_lock lock(mutex_);
  if (known_reached(sequence)) return true;
  const Marker& marker = covering_marker(sequence);
  if (!gpu_driver().has_happened(*marker.event)) return false;
  note_reached(marker.sequence);
  return true;
}

void Timeline::wait(uint64_t sequence) {
  if (known_reached(sequence) || gpu_lost_to_fork()) return;
  std::unique_lock lock(mutex_);
  if (known_reached(sequence)) return;
  const Marker* found = find_marker(sequence);
  if (found == nullptr) {
    lock.unlock();
    return synchronize();
  }
  const Marker marker = *found;
  lock.unlock();
  gpu_driver().wait(*marker.event);
  note_reached(marker.sequence);
}

void Timeline::make_wait(const Timeline& waiter, uint64_t sequence) {
  if (&waiter == this || known_reached(sequence)) return;
  if (kind == Kind::WholeDevice) return wait(sequence);
  GpuDriver& driver = gpu_driver();
  const std::scoped_lock lock(mutex_);
  if (!known_reached(sequence)) driver.make_wait(waiter.device, waiter.native, *covering_marker(sequence).event);
}

void Timeline::synchronize() {
  const uint64_t sequence = issued_;
  if (kind == Kind::WholeDevice) {
    gpu_driver().synchronize(device);
  } else {
    gpu_driver().synchronize(device, native);
  }
  note_reached(sequence);
}

}  // namespace doppio
