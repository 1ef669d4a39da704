#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <set>
#include <sstream>
#include <string>

#include "doppio/device/cuda/driver.h"

namespace doppio::cuda {
namespace {

int count_installed_devices() {
  void* library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) return 0;
  const auto init = reinterpret_cast<int (*)()>(dlsym(library, "nvmlInit_v2"));
  const auto get_count = reinterpret_cast<int (*)(unsigned*)>(dlsym(library, "nvmlDeviceGetCount_v2"));
  const auto shutdown = reinterpret_cast<int (*)()>(dlsym(library, "nvmlShutdown"));
  if (init == nullptr || get_count == nullptr || shutdown == nullptr || init() != 0) return 0;
  unsigned count = 0;
  if (get_count(&count) != 0) count = 0;
  shutdown();
  return static_cast<int>(count);
}

}  // namespace

int count_visible_devices() {
  static const int installed = count_installed_devices();
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible == nullptr) return installed;

  // CUDA takes the entries, which are indices or UUIDs, up to the first invalid one.
  std::set<std::string> entries;
  std::istringstream list(visible);
  for (std::string entry; std::getline(list >> std::ws, entry, ',');) {
    int index = -1;
    const bool numbered = std::istringstream(entry) >> index && index >= 0 && index < installed;
    if (!numbered && !entry.starts_with("GPU-") && !entry.starts_with("MIG-")) break;
    entries.insert(entry);
  }
  return std::min(installed, static_cast<int>(entries.size()));
}

}  // namespace doppio::cuda
