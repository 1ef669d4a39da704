#include "doppio/formats/npy.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "doppio/base/check.h"
#include "doppio/base/integers.h"

namespace doppio::formats {
namespace {

constexpr int64_t kMaxHeader = 64 * kKiB;

/// In the order of DType. NumPy has no bfloat16.
constexpr std::array<std::string_view, kDTypeCount> kCodes = {"b1", "i1", "i2", "i4", "i8", "u1",
                                                              "u2", "f2", "",   "f4", "f8", "S"};

int64_t parse_number(std::string_view digits) {
  int64_t value = 0;
  require(std::from_chars(digits.begin(), digits.end(), value).ec == std::errc(), "\"{}\" is not a size", digits);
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
  require(tuple.starts_with('(') && tuple.find(')') != std::string_view::npos, "the .npy header has a damaged shape");
  Dims shape;
  for (tuple = tuple.substr(1, tuple.find(')') - 1); tuple.find_first_not_of(' ') != std::string_view::npos;) {
    tuple.remove_prefix(tuple.find_first_not_of(' '));
    shape.push_back(parse_number(tuple));
    tuple.remove_prefix(std::min(tuple.find(','), tuple.size() - 1) + 1);
  }
  return shape;
}

struct Header {
  DType dtype;
  int64_t width;
  bool big_endian;
  Dims shape;
  Dims order;
};

Header parse_header(std::string_view header) {
  const std::string_view quoted = value_of(header, "descr");
  require(quoted.size() > 3 && quoted[0] != '[', "structured arrays are not supported");
  const std::string_view code = quoted.substr(2, quoted.find(quoted[0], 2) - 2);
  const auto* known = std::ranges::find(kCodes, code.starts_with('S') ? "S" : code);
  require(!code.empty() && known != kCodes.end(), "NumPy dtype {} is not supported",
          code.starts_with('O') ? "object" : code);
  Header result{static_cast<DType>(known - kCodes.begin()),
                parse_number(code.substr(1)),
                quoted[1] == '>',
                parse_shape(value_of(header, "shape")),
                {}};
  require(result.width > 0, "NumPy dtype {} has no size", code);
  result.order = Dims::iota(result.shape.size());
  if (value_of(header, "fortran_order").starts_with("True")) std::ranges::reverse(result.order);
  return result;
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
  const Header header = parse_header(take(header_size));
  const int64_t count = checked_count(header.shape);
  require(checked_mul(count, header.width) <= size, "it is truncated: {}{} needs {} bytes, and {} are left",
          header.dtype, header.shape, count * header.width, size);

  Tensor tensor = Tensor::empty_in_order(header.shape, header.order, header.dtype);
  if (header.dtype == DType::String) {
    for (std::string& each : std::span(tensor.raw<std::string>(), count)) {
      each = take(header.width);
      each.erase(each.find_last_not_of('\0') + 1);
    }
    return tensor;
  }
  source(tensor.raw(), tensor.bytes());
  for (int64_t i = 0; i < count && header.big_endian; ++i)
    std::ranges::reverse(std::span(tensor.raw() + i * header.width, header.width));
  return tensor;
}

void write_npy(const Tensor& tensor, ByteSink sink) {
  if (tensor.dtype() == DType::String) return write_strings(tensor, sink);
  require(tensor.dtype() != DType::BFloat16, "NumPy has no bfloat16; convert it, or save as .safetensors");
  write_header(kCodes[static_cast<size_t>(tensor.dtype())], tensor.shape(), sink);
  write_elements(tensor, sink);
}

}  // namespace doppio::formats
