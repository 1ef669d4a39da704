// Text that comes from a file, and may be anything.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace doppio::formats {

void append_utf8(std::string& out, uint32_t code_point);

/// With \xNN for control characters and for what is not UTF-8.
std::string printable(std::string_view bytes);

/// A name is UTF-8 with no zero byte, so that Python, JSON and error messages can all hold it.
void require_name(std::string_view name);

/// The text as an editor may have saved it, with no byte order mark and with lines that end in \n.
std::string plain_text(std::string_view saved);

/// Fails if a file that starts so only stands in for the real one.
void require_fetched(std::string_view start);

}  // namespace doppio::formats
