#include "doppio/base/progress.h"

#include <unistd.h>

#include <cstdio>

#include "doppio/base/check.h"

namespace doppio {
namespace {

constexpr auto kEraseLine = "\r\x1b[K";

}  // namespace

Progress::~Progress() {
  if (shown_) std::fputs(kEraseLine, stderr);
}

void Progress::advance() {
  ++done_;
  const auto now = std::chrono::steady_clock::now();
  if (now - updated_ < std::chrono::milliseconds(shown_ ? 100 : 400)) return;
  updated_ = now;
  if (isatty(STDERR_FILENO) == 0) return;
  shown_ = true;
  std::fputs(text("{}doppio: {}: {} of {}", kEraseLine, activity_, done_, total_).c_str(), stderr);
}

}  // namespace doppio
