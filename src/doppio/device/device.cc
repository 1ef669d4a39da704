#include "doppio/device/device.h"

#include <pthread.h>

#include <atomic>
#include <charconv>
#include <cstdlib>
#include <optional>

#include "doppio/base/check.h"
#include "doppio/base/config.h"
#include "doppio/device/cpu/host.h"
#include "doppio/device/cuda/driver.h"
#include "doppio/device/gpu_driver.h"
#include "doppio/device/sim/driver.h"

namespace doppio {
namespace {

std::atomic<bool> started = false;
std::atomic<bool> forked = false;

std::optional<int> parse_count(std::string_view digits) {
  int value = -1;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  if (error != std::errc() || end != digits.end() || value < 0 || value > kMaxGpus) return std::nullopt;
  return value;
}

int simulated_gpus() {
  static const int count = [] {
    const char* setting = std::getenv("DOPPIO_SIMULATED_GPUS");
    if (setting == nullptr || *setting == '\0') return 0;
    const auto parsed = parse_count(setting);
    if (!parsed) fail("DOPPIO_SIMULATED_GPUS must be a number from 0 to {}, got \"{}\"", kMaxGpus, setting);
    return *parsed;
  }();
  return count;
}

GpuDriver& start_driver() {
  if (gpus_are_simulated()) return sim::start_driver(simulated_gpus());
  if constexpr (kWithCuda) {
    return cuda::start_driver();
  } else {
    fail("no GPU is available: this build of doppio has no CUDA support; build it with nvcc on the PATH");
  }
}

}  // namespace

Device Device::parse(std::string_view name) {
  if (name == "cpu") return cpu();
  if (name == "cuda") return cuda();
  if (name.starts_with("cuda:")) {
    if (const auto index = parse_count(name.substr(5))) return cuda(*index);
  }
  fail("unknown device \"{}\"; use cpu, cuda or cuda:N", name);
}

std::string to_string(Device device) { return device.is_cpu() ? "cpu" : text("cuda:{}", device.index); }

bool gpus_are_simulated() { return simulated_gpus() > 0; }

bool gpu_lost_to_fork() { return forked.load(std::memory_order_relaxed); }

GpuDriver& gpu_driver() {
  require(!gpu_lost_to_fork(),
          "this process was forked after its parent used the GPU, and CUDA does not survive a fork; "
          "fork before the first GPU call, or use the \"spawn\" start method");
  static GpuDriver& driver = []() -> GpuDriver& {
    GpuDriver& fresh = start_driver();
    pthread_atfork(nullptr, nullptr, [] { forked = true; });
    started = true;
    return fresh;
  }();
  return driver;
}

int gpu_count() {
  if (gpus_are_simulated()) return simulated_gpus();
  if (started && !forked) return gpu_driver().device_count();
  if constexpr (kWithCuda) {
    return cuda::count_visible_devices();
  } else {
    return 0;
  }
}

void require_device(Device device) {
  if (device.is_cpu()) return;
  const int count = gpu_driver().device_count();
  require(device.index >= 0 && device.index < count, "there is no {}: this process sees {} GPU(s)", device, count);
}

DeviceInfo device_info(Device device) {
  require_device(device);
  return device.is_cpu() ? cpu::host_info() : gpu_driver().info(device.index);
}

}  // namespace doppio
