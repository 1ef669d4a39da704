#include "doppio/formats/text.h"

#include <algorithm>
#include <bit>

#include "doppio/base/check.h"

namespace doppio::formats {
namespace {

/// The first code point that takes one, two, three and four bytes.
constexpr uint32_t kFirstOfLength[] = {0, 0x80, 0x800, 0x10000};

bool is_character(uint32_t code) { return code < 0xd800 || (code > 0xdfff && code <= 0x10ffff); }

/// The bytes of the first character, or 0 if it is not UTF-8.
size_t character_length(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  const size_t length = std::countl_one(lead);
  if (length == 0) return 1;
  if (length == 1 || length > 4 || length > bytes.size()) return 0;
  uint32_t code = lead & (0x7f >> length);
  for (const char next : bytes.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  return code >= kFirstOfLength[length - 1] && is_character(code) ? length : 0;
}

}  // namespace

void append_utf8(std::string& out, uint32_t code_point) {
  require(is_character(code_point), "{:#x} is not a character", code_point);
  auto following = std::ranges::upper_bound(kFirstOfLength, code_point) - kFirstOfLength - 1;
  out += static_cast<char>(following == 0 ? code_point : 0xff80 >> following | code_point >> 6 * following);
  while (following-- > 0) out += static_cast<char>(0x80 | (code_point >> 6 * following & 0x3f));
}

std::string printable(std::string_view bytes) {
  std::string shown;
  while (!bytes.empty()) {
    const auto lead = static_cast<uint8_t>(bytes[0]);
    const size_t length = lead < ' ' || lead == 0x7f ? 0 : character_length(bytes);
    length > 0 ? shown += bytes.substr(0, length) : shown += text("\\x{:02x}", lead);
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return shown;
}

void require_name(std::string_view name) {
  for (size_t at = 0, length = 0; at < name.size(); at += length) {
    length = name[at] == '\0' ? 0 : character_length(name.substr(at));
    if (length == 0) fail("the name \"{}\" is not UTF-8 text", printable(name));
  }
}

std::string plain_text(std::string_view saved) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (saved.starts_with(kByteOrderMark)) saved.remove_prefix(kByteOrderMark.size());
  std::string plain;
  plain.reserve(saved.size());
  for (size_t end = saved.find('\r'); end != std::string_view::npos; end = saved.find('\r')) {
    plain.append(saved.substr(0, end)) += '\n';
    saved.remove_prefix(end + (saved.substr(end).starts_with("\r\n") ? 2 : 1));
  }
  return std::move(plain.append(saved));
}

void require_fetched(std::string_view start) {
  require(!start.starts_with("version https://git-lfs"), "it is a Git LFS pointer; fetch the file with `git lfs pull`");
}

}  // namespace doppio::formats
