#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace doppio {

enum class DeviceType : uint8_t { CPU, CUDA };

inline constexpr int kMaxGpus = 64;

struct Device {
  DeviceType type = DeviceType::CPU;
  int index = 0;

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {DeviceType::CUDA, index}; }
  /// Reads "cpu", "cuda" (the first GPU) or "cuda:N".
  static Device parse(std::string_view name);

  constexpr bool is_cpu() const { return type == DeviceType::CPU; }
  constexpr bool is_gpu() const { return type == DeviceType::CUDA; }
  bool operator==(const Device&) const = default;
};

std::string to_string(Device device);

struct DeviceInfo {
  std::string name;
  int64_t memory_bytes = 0;
  int processors = 0;          ///< threads of the CPU, multiprocessors of a GPU
  int compute_capability = 0;  ///< 90 for sm_90, and 0 for the CPU
};

/// Counts the GPUs without starting CUDA, so a child forked afterwards can still use them.
int gpu_count();
inline bool has_gpu() { return gpu_count() > 0; }

/// Whether DOPPIO_SIMULATED_GPUS replaces the real GPUs.
bool gpus_are_simulated();

/// Fails, with the reason, unless this process can use the device.
void require_device(Device device);

DeviceInfo device_info(Device device);

}  // namespace doppio
