#include "doppio/device/sim/driver.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>

#include "doppio/base/check.h"
#include "doppio/base/integers.h"
#include "doppio/base/sanitizers.h"
#include "doppio/device/cpu/host.h"
#include "doppio/device/sim/failures.h"

namespace doppio::sim {
namespace {

constexpr int64_t kDeviceMemory = 16 * kGiB;

/// Like a real stream, a full queue makes its caller wait.
constexpr size_t kQueueDepth = 1024;

struct Queue {
  int device = 0;
  std::deque<std::function<void()>> pending;
  uint64_t finished = 0;
  std::vector<std::function<void()>>* captured = nullptr;  ///< takes the work instead, during a capture

  uint64_t submitted() const { return finished + pending.size(); }

  void run_until(uint64_t count) {
    while (finished < count) {
      const std::function<void()> work = std::move(pending.front());
      pending.pop_front();
      ++finished;
      run_without_failures(work);
    }
  }
};

struct Position {
  Queue* queue = nullptr;
  uint64_t count = 0;
};

using Works = std::vector<std::function<void()>>;

class Graph final : public GpuGraph {
 public:
  /// Of the parts that may run, the latest goes first, so that a missing dependency fails.
  Graph(int device, std::vector<Works> parts, std::span<const std::vector<size_t>> order) : device_(device) {
    std::vector<bool> done(parts.size());
    const auto is_done = [&](size_t part) { return done[part]; };
    for (size_t left = parts.size(); left > 0; --left) {
      size_t next = parts.size() - 1;
      while (done[next] || !std::ranges::all_of(order[next], is_done)) --next;
      done[next] = true;
      std::ranges::move(parts[next], std::back_inserter(*works_));
    }
  }
  void launch(NativeStream stream) const override {
    enqueue(device_, stream, [works = works_] {
      for (const auto& work : *works) work();
    });
  }

 private:
  int device_;
  std::shared_ptr<Works> works_ = std::make_shared<Works>();
};

class Driver final : public GpuDriver {
 public:
  explicit Driver(int count) : count_(count) {
    for (int device = 0; device < count; ++device) queues_.emplace_back().device = device;
  }

  int device_count() override { return count_; }
  DeviceInfo info(int) override { return {"simulated GPU", kDeviceMemory, 1, 90}; }

  void* allocate(int device, int64_t bytes) override {
    const std::scoped_lock lock(mutex_);
    void* memory = bytes > kDeviceMemory - used_[device] ? nullptr : cpu::map_pages(bytes);
    if (memory != nullptr) used_[device] += bytes;
    return memory;
  }

  void release(int device, void* memory, int64_t bytes) override {
    const std::scoped_lock lock(mutex_);
    synchronize(device);  // as cudaFree does
    used_[device] -= bytes;
    cpu::unmap_pages(memory, bytes);
  }

  bool pin(void* memory, int64_t bytes) override {
    const std::scoped_lock lock(mutex_);
    pinned_ends_[address_of(memory)] = address_of(memory) + bytes;
    return true;
  }

  void unpin(void* memory) override {
    const std::scoped_lock lock(mutex_);
    pinned_ends_.erase(address_of(memory));
  }

  bool is_pinned(int, const void* memory, int64_t bytes) override {
    const std::scoped_lock lock(mutex_);
    const auto next = pinned_ends_.upper_bound(address_of(memory));
    return next != pinned_ends_.begin() && address_of(memory) + bytes <= std::prev(next)->second;
  }

  NativeStream create_stream(int device) override {
    const std::scoped_lock lock(mutex_);
    queues_.emplace_back().device = device;
    return &queues_.back();
  }

  void enqueue(int device, NativeStream stream, std::function<void()> work) {
    const std::scoped_lock lock(mutex_);
    Queue& target = queue(device, stream);
    if (target.captured != nullptr) return target.captured->push_back(std::move(work));
    target.pending.push_back(std::move(work));
    if (target.pending.size() > kQueueDepth) target.run_until(target.finished + 1);
  }

  void copy(int device, NativeStream stream, void* dst, const void* src, int64_t bytes) override {
    sim::enqueue(device, stream, [=] { std::memcpy(dst, src, bytes); });
  }

  void synchronize(int device, NativeStream stream) override {
    const std::scoped_lock lock(mutex_);
    Queue& target = queue(device, stream);
    wait_for({&target, target.submitted()});
  }

  void synchronize(int device) override {
    const std::scoped_lock lock(mutex_);
    for (Queue& each : queues_) {
      if (each.device == device) wait_for({&each, each.submitted()});
    }
  }

  NativeEvent create_event(int) override {
    const std::scoped_lock lock(mutex_);
    return &events_.emplace_back();
  }

  void record(int device, NativeStream stream, NativeEvent event) override {
    const std::scoped_lock lock(mutex_);
    Queue& target = queue(device, stream);
    *static_cast<Position*>(event) = {&target, target.submitted()};
  }

  void make_wait(int device, NativeStream stream, NativeEvent event) override {
    const std::scoped_lock lock(mutex_);
    enqueue(device, stream, [position = *static_cast<Position*>(event)] { position.queue->run_until(position.count); });
  }

  /// Runs one step after each "no", so that a polling loop ends.
  bool has_happened(NativeEvent event) override {
    const std::scoped_lock lock(mutex_);
    const auto [target, count] = *static_cast<Position*>(event);
    if (target->finished >= count) return true;
    target->run_until(target->finished + 1);
    return false;
  }

  void wait(NativeEvent event) override {
    const std::scoped_lock lock(mutex_);
    wait_for(*static_cast<Position*>(event));
  }

  int64_t waits() const { return waits_; }

  std::unique_ptr<GpuGraph> capture(int device, NativeStream stream, std::span<const std::vector<size_t>> order,
                                    FunctionRef<void(size_t)> queue_part) override {
    const std::scoped_lock alone(capturing_);
    std::vector<Works> parts(order.size());
    for (size_t part = 0; part < parts.size(); ++part) {
      {
        const std::scoped_lock lock(mutex_);
        queue(device, stream).captured = &parts[part];
      }
      queue_part(part);
    }
    return std::make_unique<Graph>(device, std::move(parts), order);
  }

 private:
  void wait_for(Position position) {
    if (position.queue->finished < position.count) ++waits_;
    position.queue->run_until(position.count);
  }

  Queue& queue(int device, NativeStream stream) {
    if (stream == nullptr) return queues_[device];
    for (Queue& each : queues_) {
      if (&each == stream && each.device == device) return each;
    }
    fail("{:#x} is not a stream of simulated GPU {}", address_of(stream), device);
  }

  int count_;
  std::atomic<int64_t> waits_ = 0;
  std::mutex capturing_;
  std::recursive_mutex mutex_;
  std::deque<Queue> queues_;  // the default streams come first
  std::deque<Position> events_;
  std::map<int64_t, int64_t> pinned_ends_;
  std::array<int64_t, kMaxGpus> used_{};
};

Driver& driver() { return dynamic_cast<Driver&>(gpu_driver()); }

}  // namespace

GpuDriver& start_driver(int device_count) { return *new Driver(device_count); }

void enqueue(int device, NativeStream stream, std::function<void()> work) {
  require(!should_fail(), "cuda:{}: a simulated failure to start work", device);
  driver().enqueue(device, stream, std::move(work));
}

int64_t waits() { return driver().waits(); }

void poison(int device, NativeStream stream, void* memory, int64_t bytes, int64_t capacity) {
  driver().enqueue(device, stream, [=] {
    sanitizers::fence(memory, bytes, capacity);
    std::memset(memory, 0xff, bytes);
  });
}

}  // namespace doppio::sim
