#include "doppio/base/module.h"

#include <dlfcn.h>

#include <filesystem>

#include "doppio/base/check.h"

namespace doppio {
namespace {

std::filesystem::path library_folder() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&library_folder), &library);
  return std::filesystem::path(library.dli_fname).parent_path();
}

}  // namespace

const void* load_module(const char* file, std::string_view needs) {
  void* const library = dlopen((library_folder() / file).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail("{}: {}", needs, dlerror());
  return dlsym(library, "doppio_module");
}

}  // namespace doppio
