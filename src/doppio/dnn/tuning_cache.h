#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace doppio::dnn {

/// For each kind of problem, the names of the ways to solve it, fastest first. They are kept in a text file that
/// processes share. Its contents are only hints, so a file that is damaged or cannot be written is no error.
class TuningCache {
 public:
  using Ranking = std::vector<std::string>;

  /// `name` tells apart the devices and library versions.
  explicit TuningCache(std::string name);

  Ranking find(const std::string& problem) const;
  /// No string may have white space.
  void add(const std::string& problem, const Ranking& ranking);

 private:
  std::filesystem::path path_;
  mutable std::mutex mutex_;
  std::map<std::string, Ranking> rankings_;
};

}  // namespace doppio::dnn
