#include "doppio/ops/plugin.h"

#include <dlfcn.h>

#include <mutex>
#include <set>

namespace doppio {

void load_library(const std::filesystem::path& path) {
  static std::mutex mutex;
  static std::set<void*> loaded;
  try {
    const std::scoped_lock lock(mutex);
    // It stays loaded, since nets may hold its operators.
    void* library = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) fail("cannot load it: {}", dlerror());
    if (loaded.contains(library)) return;
    const auto version = reinterpret_cast<const char* (*)()>(dlsym(library, "doppio_plugin_version"));
    const auto add = reinterpret_cast<void (*)(Registry&)>(dlsym(library, "doppio_plugin_register"));
    require(version != nullptr && add != nullptr, "it is not a doppio plug-in: it has no DOPPIO_PLUGIN");
    require(std::string_view(version()) == kVersion, "it was built for doppio {}, and this is {}; build it again",
            version(), kVersion);
    add(operators());
    loaded.insert(library);
  } catch (const std::exception&) {
    rethrow_at(path.string());
  }
}

}  // namespace doppio
