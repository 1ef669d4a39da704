#include "doppio/cli/csv.h"

#include <algorithm>
#include <utility>

#include "doppio/base/check.h"

namespace doppio::cli {
namespace {

class Scanner {
 public:
  Scanner(std::string_view contents, char separator) : rest_(contents), separator_(separator) {}

  bool ended() const { return rest_.empty(); }

  CsvRow row() {
    CsvRow row{line_, {cell()}};
    while (skip({&separator_, 1})) row.cells.push_back(cell());
    require(skip("\n") || ended(), "line {}: text follows a closing quote", line_);
    ++line_;
    while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
    return row;
  }

 private:
  bool skip(std::string_view text) { return rest_.starts_with(text) && (rest_.remove_prefix(text.size()), true); }
  std::string_view take(size_t count) {
    return std::exchange(rest_, rest_.substr(std::min(count, rest_.size()))).substr(0, count);
  }
  void skip_spaces() { take(rest_.find_first_not_of(separator_ == '\t' ? " " : " \t")); }

  std::string cell() {
    skip_spaces();
    if (!skip("\"")) {
      const std::string_view bare = take(rest_.find_first_of(std::string{separator_, '\n'}));
      return std::string(bare.substr(0, bare.find_last_not_of(" \t") + 1));
    }
    std::string quoted = std::string(take(rest_.find('"')));
    while (skip("\"\"")) quoted.append("\"").append(take(rest_.find('"')));
    require(skip("\""), "line {}: a quote is never closed", line_);
    line_ += std::ranges::count(quoted, '\n');
    if (separator_ != ' ') skip_spaces();
    return quoted;
  }

  std::string_view rest_;
  char separator_;
  int64_t line_ = 1;
};

}  // namespace

std::vector<CsvRow> parse_csv(std::string_view contents, char separator) {
  std::vector<CsvRow> rows;
  for (Scanner scanner(contents, separator); !scanner.ended();) {
    if (CsvRow row = scanner.row(); !row.cells.empty()) rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace doppio::cli
