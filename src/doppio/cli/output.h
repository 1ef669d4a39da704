#pragma once

#include <cstdio>

#include "doppio/base/check.h"

namespace doppio::cli {

/// Escapes control characters other than line ends: the names in a stranger's file must not steer the terminal.
void write(std::FILE* stream, std::string_view lines);

template <class... Args>
void print(Format<Args...> format, const Args&... args) {
  write(stdout, text<Args...>(format, args...));
}

}  // namespace doppio::cli
