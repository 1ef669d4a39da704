#pragma once

#include <filesystem>

#include "doppio/base/config.h"
#include "doppio/ops/registry.h"

namespace doppio {

/// Adds the operators of a shared library that has a DOPPIO_PLUGIN. Loading one again does nothing.
void load_library(const std::filesystem::path& path);

}  // namespace doppio

/// Starts the function that adds a plug-in's operators: DOPPIO_PLUGIN(registry) { registry.add<Mine>("Mine"); }
#define DOPPIO_PLUGIN(name)                                                                                  \
  extern "C" [[gnu::visibility("default")]] const char* doppio_plugin_version() { return doppio::kVersion; } \
  extern "C" [[gnu::visibility("default")]] void doppio_plugin_register(doppio::Registry&(name))
