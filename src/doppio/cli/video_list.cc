#include "doppio/cli/video_list.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <span>

#include "doppio/base/check.h"
#include "doppio/cli/csv.h"
#include "doppio/formats/file.h"
#include "doppio/formats/text.h"

namespace doppio::cli {
namespace {

namespace fs = std::filesystem;

enum Column : uint8_t { kPath, kLabel, kStart, kId };
using Columns = std::map<Column, size_t>;

/// The first of a tab, a semicolon, a comma and a space that the first line has outside quotes.
char separator_of(std::string_view contents) {
  std::string outside;
  bool quoted = false;
  for (const char letter : contents.substr(std::min(contents.find_first_not_of(" \t\n"), contents.size()))) {
    quoted ^= letter == '"';
    if (!quoted && letter == '\n') break;
    if (!quoted) outside += letter;
  }
  // Semicolons may also part the labels of one cell.
  const bool comma_first = outside.find(',') < outside.find(';') &&
                           outside.find_first_not_of("0123456789,; \"", outside.find(',')) == std::string::npos;
  for (const char separator : {'\t', comma_first ? ',' : ';', ','}) {
    if (outside.contains(separator)) return separator;
  }
  return ' ';
}

/// Empty if the row is no header.
Columns header_of(const CsvRow& row) {
  static const std::map<std::string, Column> kNames{
      {"path", kPath},       {"video", kPath},  {"file", kPath},    {"filename", kPath}, {"video_path", kPath},
      {"org_video", kPath},  {"label", kLabel}, {"labels", kLabel}, {"class", kLabel},   {"start_frame", kStart},
      {"start_frm", kStart}, {"id", kId},       {"video_id", kId}};
  Columns columns;
  for (size_t i = 0; i < row.cells.size(); ++i) {
    std::string name = row.cells[i];
    std::ranges::transform(name, name.begin(),
                           [](unsigned char letter) { return letter == ' ' ? '_' : std::tolower(letter); });
    const auto known = kNames.find(name);
    require(known == kNames.end() || columns.emplace(known->second, i).second,
            "column \"{}\" means the same as an earlier one", row.cells[i]);
  }
  require(columns.empty() || (columns.contains(kPath) && columns.contains(kLabel)),
          "the header needs a column called path, and one called label");
  return columns;
}

/// A spreadsheet may have added ".0".
template <class T>
T integer_of(std::string_view cell, std::string_view what) {
  T value = 0;
  const auto [end, error] = std::from_chars(cell.begin(), cell.end(), value);
  const std::string_view rest(end, cell.end());
  require(error == std::errc() &&
              (rest.empty() || (rest[0] == '.' && rest.find_first_not_of('0', 1) == std::string_view::npos)),
          "{} must be a whole number of {} bits, got \"{}\"", what, 8 * sizeof(T), cell);
  return value;
}

std::vector<int32_t> labels_of(std::string_view cell) {
  constexpr std::string_view kBetween = " ,;|[]";
  std::vector<int32_t> labels;
  for (size_t begin = cell.find_first_not_of(kBetween); begin != std::string_view::npos;) {
    const size_t end = cell.find_first_of(kBetween, begin);
    labels.push_back(integer_of<int32_t>(cell.substr(begin, end - begin), "a label"));
    begin = cell.find_first_not_of(kBetween, end);
  }
  require(!labels.empty(), "it has no label");
  return labels;
}

ListedVideo video_of(const CsvRow& row, const Columns& columns, const fs::path& folder, int64_t index) {
  const auto cell = [&](Column column) {
    return columns.at(column) < row.cells.size() ? row.cells[columns.at(column)] : "";
  };
  ListedVideo video{absolute(folder / cell(kPath)), labels_of(cell(kLabel))};
  require(is_regular_file(video.path),
          "there is no file {}; relative paths count from the list's folder, and the list must be UTF-8",
          video.path.string());
  if (columns.contains(kStart)) video.start_frame = integer_of<int32_t>(cell(kStart), "a start frame");
  require(video.start_frame.value_or(0) >= 0, "a start frame cannot be negative");
  video.id = columns.contains(kId) ? integer_of<int64_t>(cell(kId), "an id") : index;
  return video;
}

std::vector<ListedVideo> parse(std::string_view saved, const fs::path& folder) {
  require(!saved.starts_with("PK\x03\x04"), "it is a workbook; save it as CSV");
  require(!saved.contains('\0'), "it is UTF-16, or not text; save it as CSV in UTF-8");
  const std::string contents = formats::plain_text(saved);
  const std::vector<CsvRow> rows = parse_csv(contents, separator_of(contents));
  Columns columns = rows.empty() ? Columns() : header_of(rows[0]);
  const bool has_header = !columns.empty();
  if (!has_header) columns = {{kPath, 0}, {kLabel, 1}};
  const size_t width = has_header ? rows[0].cells.size() : columns.size();
  std::vector<ListedVideo> videos;
  for (const CsvRow& row : std::span(rows).subspan(has_header ? 1 : 0)) {
    try {
      require(row.cells.size() <= width,
              "it has {} cells for {} columns; name the columns in a header, and quote cells that hold the separator",
              row.cells.size(), width);
      videos.push_back(video_of(row, columns, folder, std::ssize(videos)));
    } catch (const std::exception&) {
      rethrow_at(text("line {}", row.line));
    }
  }
  require(!videos.empty(), "it lists no videos");
  return videos;
}

}  // namespace

std::vector<ListedVideo> read_video_list(const fs::path& path) {
  try {
    const formats::InputFile file(path);
    return parse(file.read(0, file.size()), path.parent_path());
  } catch (const std::exception&) {
    rethrow_at(path.string());
  }
}

}  // namespace doppio::cli
