#pragma once

#include <chrono>
#include <string>

namespace doppio {

/// A line on stderr that says how far slow work is. It shows only on a terminal, and only once the work proves slow.
class Progress {
 public:
  Progress(std::string activity, size_t total) : activity_(std::move(activity)), total_(total) {}
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  /// Says that one more of the `total` items is done.
  void advance();

 private:
  std::string activity_;
  size_t total_;
  size_t done_ = 0;
  std::chrono::steady_clock::time_point updated_ = std::chrono::steady_clock::now();
  bool shown_ = false;
};

}  // namespace doppio
