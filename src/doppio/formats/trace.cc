#include "doppio/formats/trace.h"

#include <map>
#include <nlohmann/json.hpp>

#include "doppio/base/error.h"
#include "doppio/formats/file.h"

namespace doppio::formats {

void save_trace(const std::filesystem::path& path, std::span<const TraceEvent> events) {
  using nlohmann::json;
  json entries = json::array();
  std::map<std::string, size_t> tracks;
  for (const TraceEvent& event : events) {
    const auto [track, added] = tracks.try_emplace(event.track, tracks.size());
    json entry{
        {"pid", 0}, {"tid", track->second}, {"ph", "M"}, {"name", "thread_name"}, {"args", {{"name", event.track}}}};
    if (added) entries.push_back(entry);
    entry.update({{"ph", "X"},
                  {"name", event.name},
                  {"ts", event.begin_seconds * 1e6},
                  {"dur", event.seconds * 1e6},
                  {"args", {{"output", event.detail}}}});
    entries.push_back(std::move(entry));
  }
  const std::string contents = json{{"traceEvents", entries}}.dump(-1, ' ', false, json::error_handler_t::replace);
  try {
    OutputFile file(path);
    file.write(contents.data(), std::ssize(contents));
    file.commit();
  } catch (const std::exception&) {
    rethrow_at(path.string());
  }
}

}  // namespace doppio::formats
