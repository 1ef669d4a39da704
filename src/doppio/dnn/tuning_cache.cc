#include "doppio/dnn/tuning_cache.h"

#include <algorithm>
#include <fstream>
#include <iterator>
#include <sstream>

#include "doppio/base/integers.h"

namespace doppio::dnn {
namespace {

constexpr auto kLargestFile = static_cast<uintmax_t>(16 * kMiB);

std::filesystem::path cache_folder() {
  for (const auto& [variable, below] :
       {std::pair("DOPPIO_CACHE_DIR", ""), {"XDG_CACHE_HOME", "doppio"}, {"HOME", ".cache/doppio"}}) {
    const char* const value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return std::filesystem::path(value) / below;
  }
  return {};
}

}  // namespace

TuningCache::TuningCache(std::string name) {
  const std::filesystem::path folder = cache_folder();
  if (folder.empty()) return;
  std::ranges::replace_if(name, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '.'; }, '-');
  path_ = folder / "tuning" / (name + ".txt");
  std::error_code error;
  if (std::filesystem::file_size(path_, error) > kLargestFile) {
    if (!error) std::filesystem::remove(path_, error);
    return;
  }
  std::ifstream file(path_);
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    if (std::string problem; words >> problem) rankings_[problem] = {std::istream_iterator<std::string>(words), {}};
  }
}

TuningCache::Ranking TuningCache::find(const std::string& problem) const {
  const std::scoped_lock lock(mutex_);
  const auto found = rankings_.find(problem);
  return found != rankings_.end() ? found->second : Ranking();
}

void TuningCache::add(const std::string& problem, const Ranking& ranking) {
  const std::scoped_lock lock(mutex_);
  rankings_[problem] = ranking;
  if (path_.empty()) return;
  // The line starts with its break, so that it stays apart from one that was cut short.
  std::string line = "\n" + problem;
  for (const std::string& method : ranking) line += " " + method;
  std::error_code error;
  std::filesystem::create_directories(path_.parent_path(), error);
  std::ofstream(path_, std::ios::app) << line;
}

}  // namespace doppio::dnn
