#include "doppio/formats/npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "doppio/base/check.h"
#include "doppio/base/integers.h"
#include "doppio/formats/text.h"

namespace doppio::formats {
namespace {

constexpr int64_t kMaxHeader = 64 * kKiB;

/// In the order of DType. NumPy has no bfloat16.
constexpr std::array<std::string_view, kDTypeCount> kCodes = {"b1", "i1", "i2", "i4", "i8", "u1",
                                                              "u2", "f2", "",   "f4", "f8", "S"};

/// Python 2 may have put an L after it.
int64_t parse_number(std::string_view digits) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  if (error != std::errc() || digits.find_first_not_of("L ", end - digits.begin()) != std::string_view::npos)
    fail("\"{}\" is not a size", printable(digits));
  return value;
}

/// The text from the value of a key of the header, which is a Python dict.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', std::min(header.find(key), header.size()));
  const size_t start = colon == std::string_view::npos ? colon : header.find_first_not_of(' ', colon + 1);
  require(start != std::string_view::npos, "the .npy header has no {}", key);
  return header.substr(start);
}

Dims parse_shape(std::string_view tuple) {
  require(tuple.starts_with('(') && tuple.contains(')'), "the .npy header has a damaged shape");
  std::vector<int64_t> shape;
  for (tuple = tuple.substr(1, tuple.find(')') - 1); tuple.find_first_not_of(' ') != std::string_view::npos;) {
    tuple.remove_prefix(tuple.find_first_not_of(' '));
    shape.push_back(parse_number(tuple.substr(0, tuple.find(','))));
    tuple.remove_prefix(std::min(tuple.find(','), tuple.size() - 1) + 1);
  }
  return Dims(shape);
}

ArrayLayout parse_header(std::string_view header) {
  const std::string_view quoted = value_of(header, "descr");
  require(quoted.size() > 3 && quoted[0] != '[', "structured arrays are not supported");
  const std::string_view order = value_of(header, "fortran_order");
  require(order.starts_with("True") || order.starts_with("False"), "the .npy header has a damaged fortran_order");
  return {quoted.substr(2, quoted.find(quoted[0], 2) - 2), quoted[1] == '>', parse_shape(value_of(header, "shape")),
          order.starts_with("True")};
}

template <class Word>
void swap_bytes(std::span<std::byte> bytes) {
  for (Word& word : std::span(reinterpret_cast<Word*>(bytes.data()), bytes.size() / sizeof(Word)))
    word = std::byteswap(word);
}

void swap_bytes(std::span<std::byte> bytes, int64_t width) {
  if (width == 2) swap_bytes<uint16_t>(bytes);
  if (width == 4) swap_bytes<uint32_t>(bytes);
  if (width == 8) swap_bytes<uint64_t>(bytes);
}

/// Each string has a row of letters, which is padded with zeros.
template <class Letter>
void decode_strings(const Letter* letters, int64_t width, const Tensor& strings) {
  for (int64_t i = 0; i < strings.count(); ++i) {
    std::basic_string_view<Letter> row(letters + i * width, width);
    row = row.substr(0, row.find_last_not_of(Letter{0}) + 1);
    std::string& decoded = strings.raw<std::string>()[i];
    if constexpr (sizeof(Letter) == 1) {
      decoded = row;
    } else {
      for (const Letter letter : row) append_utf8(decoded, letter);
    }
  }
}

void write_header(std::string_view code, const Dims& shape, ByteSink sink) {
  constexpr int64_t kPrefix = 10;
  std::string header = text("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}", code, joined(shape),
                            shape.size() == 1 ? "," : "");
  header.resize(round_up(std::ssize(header) + kPrefix + 1, 64) - kPrefix - 1, ' ');
  header += '\n';
  const std::string prefix = std::string(kNpyMagic) +
                             std::string{1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  sink((prefix + header).data(), kPrefix + std::ssize(header));
}

void write_strings(const Tensor& tensor, ByteSink sink) {
  std::vector<std::string> strings = tensor.to_vector<std::string>();
  size_t width = 1;
  for (const std::string& each : strings) {
    require(!each.ends_with('\0'), "NumPy's strings cannot end in a zero byte");
    width = std::max(width, each.size());
  }
  write_header(text("S{}", width), tensor.shape(), sink);
  for (std::string& each : strings) sink(each.append(width - each.size(), '\0').data(), static_cast<int64_t>(width));
}

}  // namespace

Tensor read_array(const ArrayLayout& layout, int64_t size, ByteSource source) {
  const auto& [code, is_big_endian, shape, is_fortran] = layout;
  const bool is_unicode = code.starts_with('U');
  const auto* known = std::ranges::find(kCodes, is_unicode || code.starts_with('S') ? "S" : code);
  if (code.empty() || known == kCodes.end())
    fail("NumPy dtype {} is not supported", code.starts_with('O') ? "object" : printable(code));
  const auto dtype = static_cast<DType>(known - kCodes.begin());
  const int64_t width = parse_number(code.substr(1));
  require(width > 0, "NumPy dtype {} has no size", code);
  const int64_t count = checked_count(shape);
  const int64_t letter_size = is_unicode ? sizeof(char32_t) : 1;
  const int64_t bytes = checked_mul(count, checked_mul(width, letter_size));
  require(bytes <= size, "it is truncated: {}{} needs {} bytes, and {} are left", dtype, shape, bytes, size);

  Dims order = Dims::iota(shape.size());
  if (is_fortran) std::ranges::reverse(order);
  // Strings take their memory at once, so they are made only when their bytes have proved to be there.
  const bool are_strings = dtype == DType::String;
  Tensor tensor = are_strings ? Tensor::empty({bytes}, DType::UInt8) : Tensor::empty_in_order(shape, order, dtype);
  source(tensor.raw(), bytes);
  const std::span elements(tensor.raw(), bytes);
  if (is_big_endian) swap_bytes(elements, are_strings ? letter_size : width);
  if (are_strings) {
    const Tensor strings = Tensor::empty_in_order(shape, order, dtype);
    is_unicode ? decode_strings(tensor.raw<char32_t>(), width, strings)
               : decode_strings(tensor.raw<char>(), width, strings);
    return strings;
  }
  // To NumPy any byte but zero is true.
  if (dtype == DType::Bool)
    std::ranges::replace_if(elements, [](std::byte each) { return each > std::byte{1}; }, std::byte{1});
  return tensor;
}

Tensor read_npy(int64_t size, ByteSource source) {
  const auto take = [&](int64_t bytes) {
    require(bytes <= size, "it is truncated, or not a .npy file");
    std::string taken(bytes, '\0');
    source(taken.data(), bytes);
    size -= bytes;
    return taken;
  };
  const std::string start = take(8);
  require(start.starts_with(kNpyMagic), "it is not a .npy file");
  uint32_t header_size = 0;
  take(start[6] == 1 ? 2 : 4).copy(reinterpret_cast<char*>(&header_size), sizeof(header_size));
  require(header_size <= kMaxHeader, "the .npy header has {} bytes, above the limit of {}", header_size, kMaxHeader);
  const std::string header = take(header_size);
  return read_array(parse_header(header), size, source);
}

void write_npy(const Tensor& tensor, ByteSink sink) {
  if (tensor.dtype() == DType::String) return write_strings(tensor, sink);
  require(tensor.dtype() != DType::BFloat16, "NumPy has no bfloat16; convert it, or save as .safetensors");
  write_header(kCodes[static_cast<size_t>(tensor.dtype())], tensor.shape(), sink);
  write_elements(tensor, sink);
}

}  // namespace doppio::formats
