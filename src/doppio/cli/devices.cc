#include <chrono>

#include "doppio/base/check.h"
#include "doppio/base/config.h"
#include "doppio/base/integers.h"
#include "doppio/cli/commands.h"
#include "doppio/tensor/copy.h"

namespace doppio::cli {
namespace {

constexpr int64_t kBytes = 128 * kMiB;

Tensor buffer(Device device, Memory memory = Memory::Ordinary) {
  return Tensor::full({kBytes}, 1, DType::UInt8, device, memory);
}

/// The best of a few copies, in GB/s of payload.
double rate(const Tensor& dst, const Tensor& src) {
  std::chrono::duration<double> best{1e9};
  for (int i = 0; i < 5; ++i) {
    const auto start = std::chrono::steady_clock::now();
    copy(dst, src).wait();
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  return kBytes / best.count() / 1e9;
}

void describe(Device device, std::string_view processors) {
  const DeviceInfo info = device_info(device);
  fmt::print("{}: {}, {} {}, {:.1f} GiB\n", to_string(device), info.name, info.processors, processors,
             static_cast<double>(info.memory_bytes) / kGiB);
}

}  // namespace

int list_devices() {
  describe(Device::cpu(), "threads");
  const Tensor pageable = buffer(Device::cpu());
  fmt::print("  copy {:.1f} GB/s\n", rate(buffer(Device::cpu()), pageable));
  if (!has_gpu()) fmt::print("no GPU{}\n", kWithCuda ? "" : " (this build has no CUDA support)");
  for (int index = 0; index < gpu_count(); ++index) {
    describe(Device::cuda(index), "multiprocessors");
    if (gpus_are_simulated()) continue;
    const Tensor gpu = buffer(Device::cuda(index));
    const Tensor pinned = buffer(Device::cpu(), Memory::Pinned);
    fmt::print("  copy {:.0f} GB/s; pageable up {:.1f}, down {:.1f}; pinned up {:.1f}, down {:.1f}\n",
               rate(buffer(gpu.device()), gpu), rate(gpu, pageable), rate(pageable, gpu), rate(gpu, pinned),
               rate(pinned, gpu));
  }
  return 0;
}

}  // namespace doppio::cli
