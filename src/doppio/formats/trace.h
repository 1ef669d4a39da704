#pragma once

#include <filesystem>
#include <span>
#include <string>

namespace doppio::formats {

struct TraceEvent {
  std::string name;
  std::string track;
  std::string detail;
  double begin_seconds;
  double seconds;
};

/// In Chrome's trace format, which Perfetto opens.
void save_trace(const std::filesystem::path& path, std::span<const TraceEvent> events);

}  // namespace doppio::formats
