#include "doppio/cli/output.h"

#include "doppio/formats/text.h"

namespace doppio::cli {

void write(std::FILE* stream, std::string_view lines) {
  std::string shown;
  for (size_t end = lines.find('\n'); end != std::string_view::npos; end = lines.find('\n')) {
    shown.append(formats::printable(lines.substr(0, end))) += '\n';
    lines.remove_prefix(end + 1);
  }
  std::fputs(shown.append(formats::printable(lines)).c_str(), stream);
}

}  // namespace doppio::cli
