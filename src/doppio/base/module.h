#pragma once

#include <dlfcn.h>

#include "doppio/base/check.h"

namespace doppio {

/// Loads a part of doppio that depends on a large library, and returns its table of functions.
/// It is inline because dlopen searches the run path of its caller.
inline const void* load_module(const char* file, std::string_view needs) {
  void* const library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail("{}: {}", needs, dlerror());
  return dlsym(library, "doppio_module");
}

}  // namespace doppio
