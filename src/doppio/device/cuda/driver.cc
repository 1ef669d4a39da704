#include "doppio/device/cuda/driver.h"

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <atomic>

#include <mutex>
#include "doppio/base/check.h"
#include "doppio/base/integers.h"
#include "doppio/device/cuda/graph.h"

namespace doppio::cuda {
namespace {

template <class Function>
Function* entry_point(const char* name) {
  void* address = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &address, CUDA_VERSION, cudaEnableDefault, nullptr));
  require(address != nullptr, "the NVIDIA driver lacks {}", name);
  return reinterpret_cast<Function*>(address);
}

/// Looked up at run time, so that loading doppio needs no driver.
struct DriverApi {
  decltype(cuCtxGetCurrent)* get_context = entry_point<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  decltype(cuCtxSetCurrent)* set_context = entry_point<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
  decltype(cuPointerGetAttributes)* pointer_attributes =
      entry_point<decltype(cuPointerGetAttributes)>("cuPointerGetAttributes");
};

const DriverApi& api() {
  static const DriverApi instance;
  return instance;
}

std::array<std::atomic<CUcontext>, kMaxGpus> primary_contexts;

/// Some device on which doppio already has a context, for calls that need any.
int any_started_device() {
  const auto* const found = std::ranges::find_if(primary_contexts, [](const auto& context) { return context.load(); });
  return found == primary_contexts.end() ? 0 : static_cast<int>(found - primary_contexts.begin());
}

bool had_room(cudaError_t status) {
  if (status != cudaErrorMemoryAllocation) return check(status), true;
  cudaGetLastError();
  return false;
}

cudaStream_t as_stream(NativeStream stream) { return static_cast<cudaStream_t>(stream); }
cudaEvent_t as_event(NativeEvent event) { return static_cast<cudaEvent_t>(event); }

class Driver final : public GpuDriver {
 public:
  explicit Driver(int count) : count_(count) {}

  int device_count() override { return count_; }

  DeviceInfo info(int device) override {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, device));
    return {properties.name, static_cast<int64_t>(properties.totalGlobalMem), properties.multiProcessorCount,
            properties.major * 10 + properties.minor};
  }

  void* allocate(int device, int64_t bytes) override {
    const DeviceScope scope(device);
    void* memory = nullptr;
    return had_room(cudaMalloc(&memory, bytes)) ? memory : nullptr;
  }

  void release(int device, void* memory, int64_t) override {
    const DeviceScope scope(device);
    check(cudaFree(memory));
  }

  bool pin(void* memory, int64_t bytes) override {
    const DeviceScope scope(any_started_device());
    return had_room(cudaHostRegister(memory, bytes, cudaHostRegisterPortable | cudaHostRegisterMapped));
  }

  void unpin(void* memory) override {
    const DeviceScope scope(any_started_device());
    check(cudaHostUnregister(memory));
  }

  bool is_pinned(int device, const void* memory, int64_t bytes) override {
    const DeviceScope scope(device);
    unsigned type = 0;
    CUdeviceptr start = 0;
    size_t size = 0;
    std::array names{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                     CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    std::array<void*, 3> values{&type, &start, &size};
    const CUresult status = api().pointer_attributes(names.size(), names.data(), values.data(), address_of(memory));
    return status == CUDA_SUCCESS && type == CU_MEMORYTYPE_HOST &&
           address_of(memory) + bytes <= static_cast<int64_t>(start + size);
  }

  NativeStream create_stream(int device) override {
    const DeviceScope scope(device);
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
  }

  void copy(int device, NativeStream stream, void* dst, const void* src, int64_t bytes) override {
    const DeviceScope scope(device);
    check(cudaMemcpyAsync(dst, src, bytes, cudaMemcpyDefault, as_stream(stream)));
  }

  void synchronize(int device, NativeStream stream) override {
    const DeviceScope scope(device);
    check(cudaStreamSynchronize(as_stream(stream)));
  }

  void synchronize(int device) override {
    const std::scoped_lock lock(capturing_[device]);
    const DeviceScope scope(device);
    check(cudaDeviceSynchronize());
  }

  NativeEvent create_event(int device) override {
    const DeviceScope scope(device);
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    return event;
  }

  void record(int device, NativeStream stream, NativeEvent event) override {
    const DeviceScope scope(device);
    check(cudaEventRecord(as_event(event), as_stream(stream)));
  }

  void make_wait(int device, NativeStream stream, NativeEvent event) override {
    const DeviceScope scope(device);
    check(cudaStreamWaitEvent(as_stream(stream), as_event(event), 0));
  }

  bool has_happened(NativeEvent event) override {
    const cudaError_t status = cudaEventQuery(as_event(event));
    if (status == cudaErrorNotReady) {
      cudaGetLastError();
    } else {
      check(status);
    }
    return status == cudaSuccess;
  }

  void wait(NativeEvent event) override { check(cudaEventSynchronize(as_event(event))); }

  std::unique_ptr<GpuGraph> capture(int device, NativeStream stream, std::span<const std::vector<size_t>> order,
                                    FunctionRef<void(size_t)> queue) override {
    const std::scoped_lock lock(capturing_[device]);
    return cuda::capture(device, stream, order, queue);
  }

 private:
  int count_;
  std::array<std::mutex, kMaxGpus> capturing_;  // CUDA refuses to synchronise a device during a capture
};

}  // namespace

void check(int status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next kernel launch would report it again
  const std::string message = text("CUDA: {}", cudaGetErrorString(static_cast<cudaError_t>(status)));
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(message);
  throw Error(message);
}

GpuDriver& start_driver() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  require(status != cudaErrorInsufficientDriver,
          "no GPU is available: the NVIDIA driver is missing, or too old for CUDA {}", CUDART_VERSION / 1000);
  require(status != cudaErrorInitializationError,
          "no GPU is available: CUDA cannot start, as happens in a process forked after its parent used the GPU");
  require(status == cudaSuccess, "no GPU is available: {}", cudaGetErrorString(status));
  return *new Driver(std::min(count, kMaxGpus));
}

int multiprocessors(int device) {
  int count = 0;
  check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device));
  return count;
}

// Contexts are switched, not devices: cudaSetDevice back to a device that nobody uses would create a context there.
DeviceScope::DeviceScope(int device) {
  CUcontext current = nullptr;
  api().get_context(&current);
  CUcontext wanted = primary_contexts[device].load(std::memory_order_acquire);
  if (wanted != nullptr && wanted == current) return;

  if (wanted == nullptr) {
    check(cudaSetDevice(device));
    api().get_context(&wanted);
    primary_contexts[device].store(wanted, std::memory_order_release);
  } else {
    api().set_context(wanted);
  }
  previous_ = current;
  restore_ = current != nullptr || device != 0;  // a thread with no context is on device 0 already
}

DeviceScope::~DeviceScope() {  // NOLINT(bugprone-exception-escape): the constructor has loaded the driver
  if (restore_) api().set_context(static_cast<CUcontext>(previous_));
}

}  // namespace doppio::cuda
