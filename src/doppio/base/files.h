#pragma once

#include <filesystem>

namespace doppio {

/// Which files the operators of a net may touch.
class Files {
 public:
  /// None.
  Files() = default;
  /// All that the process may. Names that are not declared absolute count from `root`.
  static Files anywhere(const std::filesystem::path& root = {}) { return {root, Reach::Anywhere}; }
  /// Only those in the folder, for a net that may be a stranger's. Relative names count from there.
  static Files under(const std::filesystem::path& folder);

  /// The path to open for a name in a net or a record, or an error if that is not allowed.
  std::filesystem::path resolve(std::string_view name, bool from_root = false) const;

 private:
  enum class Reach : uint8_t { Nowhere, Folder, Anywhere };

  Files(std::filesystem::path root, Reach reach) : root_(std::move(root)), reach_(reach) {}
  std::filesystem::path confined(const std::filesystem::path& path) const;

  std::filesystem::path root_;
  Reach reach_ = Reach::Nowhere;
};

}  // namespace doppio
