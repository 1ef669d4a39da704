#pragma once

#include <string_view>

namespace doppio {

/// Loads a part of doppio that depends on a large library, and returns its table of functions.
/// The file lies beside doppio's libraries. `needs` tells the user what to install if it does not load.
const void* load_module(const char* file, std::string_view needs);

}  // namespace doppio
