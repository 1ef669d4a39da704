// A list of videos, as a CSV file from a script or a spreadsheet.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace doppio::cli {

struct ListedVideo {
  /// Absolute. In the file it may count from the list's folder.
  std::filesystem::path path;
  std::vector<int32_t> labels;
  std::optional<int32_t> start_frame;
  int64_t id = 0;
};

/// Fails, naming the line, unless every row is clear and its video exists.
std::vector<ListedVideo> read_video_list(const std::filesystem::path& path);

}  // namespace doppio::cli
