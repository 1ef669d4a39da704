#pragma once

#include <string>
#include <vector>

namespace doppio::cli {

struct CsvRow {
  int64_t line;
  /// Without the spaces around them, and without empty ones at the end.
  std::vector<std::string> cells;
};

/// The rows that are not blank, with quotes as RFC 4180 has them. Lines end in \n.
std::vector<CsvRow> parse_csv(std::string_view contents, char separator);

}  // namespace doppio::cli
