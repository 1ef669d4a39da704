#include "doppio/device/cpu/host.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "doppio/base/check.h"
#include "doppio/base/integers.h"
#include "doppio/base/parallel.h"
#include "doppio/base/sanitizers.h"
#include "doppio/device/memory.h"

namespace doppio::cpu {
namespace {

constexpr int64_t kPage = 4 * kKiB;
constexpr int64_t kHugePage = 2 * kMiB;

std::string processor_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("model name")) return line.substr(line.find(':') + 2);
  }
  return "x86-64";
}

/// Mapping more than this would succeed, and writing to it would then kill the process.
int64_t container_memory() {
  for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (int64_t bytes = 0; std::ifstream(path) >> bytes) return bytes;
  }
  return INT64_MAX;
}

}  // namespace

int64_t physical_memory() {
  static const int64_t bytes = std::min(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), container_memory());
  return bytes;
}

DeviceInfo host_info() { return {processor_name(), physical_memory(), num_threads()}; }

void* map_pages(int64_t bytes) {
  if (bytes > physical_memory()) return nullptr;
  bytes = round_up(bytes, kPage);
  if (sanitizers::kWatchAddresses) return std::aligned_alloc(kPage, bytes);  // which guards both ends
  const int64_t slack = bytes >= kHugePage ? kHugePage : 0;
  void* mapped = mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  if (slack == 0) return mapped;

  const int64_t head = round_up(address_of(mapped), kHugePage) - address_of(mapped);
  std::byte* aligned = static_cast<std::byte*>(mapped) + head;
  if (head > 0) munmap(mapped, head);
  munmap(aligned + bytes, slack - head);
  madvise(aligned, bytes, MADV_HUGEPAGE);
  return aligned;
}

void unmap_pages(void* memory, int64_t bytes) {
  if (sanitizers::kWatchAddresses) return std::free(memory);
  munmap(memory, bytes);
}

void require_room(int64_t bytes, std::string_view what) {
  if (bytes == 0) return;
  void* trial = map_pages(bytes);
  if (trial == nullptr) {
    memory_of(Device::cpu()).empty_cache();
    trial = map_pages(bytes);
  }
  if (trial == nullptr) throw OutOfMemory(text("{} take {} bytes, which do not fit in host memory", what, bytes));
  unmap_pages(trial, bytes);
}

}  // namespace doppio::cpu
