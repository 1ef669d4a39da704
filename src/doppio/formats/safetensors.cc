#include "doppio/formats/safetensors.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <ranges>

#include "doppio/base/check.h"
#include "doppio/base/integers.h"
#include "doppio/formats/byte_stream.h"
#include "doppio/tensor/produce.h"

namespace doppio::formats {
namespace {

using nlohmann::json;

constexpr int64_t kMaxHeader = 100'000'000;  // the format's own limit
constexpr int64_t kPrefix = sizeof(uint64_t);
constexpr std::string_view kMetadata = "__metadata__";

/// In the order of DType, which ends with strings.
constexpr std::array<std::string_view, kDTypeCount - 1> kNames = {"BOOL", "I8",  "I16",  "I32", "I64", "U8",
                                                                  "U16",  "F16", "BF16", "F32", "F64"};

struct Entry {
  std::string name;
  View type;
  int64_t begin;
};

std::vector<int64_t> integers(const json& list) {
  require(list.is_array() && std::ranges::all_of(list, &json::is_number_unsigned), "expected a list of sizes");
  return list.get<std::vector<int64_t>>();
}

Entry parse_entry(const std::string& name, const json& fields) {
  try {
    const auto code = fields.at("dtype").get<std::string>();
    const auto* known = std::ranges::find(kNames, code);
    require(known != kNames.end(), "dtype {} is not supported", code);
    const Dims shape(integers(fields.at("shape")));
    checked_count(shape);
    const View type(nullptr, static_cast<DType>(known - kNames.begin()), shape);
    const std::vector<int64_t> offsets = integers(fields.at("data_offsets"));
    require(offsets.size() == 2 && offsets[0] >= 0 && checked_add(offsets[0], type.bytes()) == offsets[1],
            "its offsets do not span the {} bytes of {}", type.bytes(), type);
    return {name, type, offsets[0]};
  } catch (const std::exception&) {
    rethrow_at(text("\"{}\"", name));
  }
}

/// In the order of the data, which they must cover exactly.
std::vector<Entry> parse_header(const std::string& header, int64_t data_bytes) {
  const json fields = json::parse(header, nullptr, /*allow_exceptions=*/false);
  require(fields.is_object(), "the safetensors header is not valid JSON");
  std::vector<Entry> entries;
  for (const auto& [name, value] : fields.items()) {
    if (name != kMetadata) entries.push_back(parse_entry(name, value));
  }
  std::ranges::stable_sort(entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.type.bytes()); });
  int64_t end = 0;
  for (const Entry& entry : entries) {
    require(entry.begin == end, "\"{}\" overlaps the tensor before it, or leaves a gap", entry.name);
    end += entry.type.bytes();
  }
  require(end == data_bytes, "the file is truncated or damaged: the header lists {} bytes of data, and there are {}",
          end, data_bytes);
  return entries;
}

}  // namespace

NamedTensors read_safetensors(const InputFile& file, const Destination& destination) {
  int64_t header_size = 0;
  file.read(&header_size, 0, kPrefix);
  require(header_size <= kMaxHeader, "the safetensors header has {} bytes, above the limit of {}", header_size,
          kMaxHeader);
  const int64_t data_start = kPrefix + header_size;
  const std::vector<Entry> entries = parse_header(file.read(kPrefix, header_size), file.size() - data_start);

  NamedTensors tensors;
  std::vector<Production> productions;
  for (const Entry& entry : entries) {
    const DType stored = entry.type.dtype();
    tensors.emplace_back(entry.name,
                         Tensor::empty(entry.type.shape(), destination.dtype_for(stored), destination.device));
    // Any byte but zero is true.
    productions.push_back({tensors.back().second, stored == DType::Bool ? DType::UInt8 : stored});
  }
  produce(productions, [&](size_t index, std::byte* buffer, int64_t begin, int64_t end) {
    file.read(buffer, data_start + entries[index].begin + begin, end - begin);
  });
  return tensors;
}

void write_safetensors(const OutputFile& file, const NamedTensors& tensors) {
  // With the widest elements first, every tensor is aligned for a reader that maps the file.
  NamedTensors sorted = tensors;
  std::ranges::stable_sort(sorted, std::greater(), [](const auto& entry) { return item_size(entry.second.dtype()); });
  json fields = json::object();
  int64_t offset = 0;
  for (const auto& [name, tensor] : sorted) {
    require(tensor.dtype() != DType::String, "\"{}\": safetensors cannot hold strings", name);
    require(name != kMetadata, "safetensors reserves the name \"{}\"", name);
    fields[name] = {{"dtype", kNames[static_cast<size_t>(tensor.dtype())]},
                    {"shape", std::ranges::to<std::vector>(tensor.shape())},
                    {"data_offsets", {offset, offset + tensor.bytes()}}};
    offset += tensor.bytes();
  }
  std::string header = fields.dump();
  const int64_t header_size = round_up(std::ssize(header), kPrefix);
  header.resize(header_size, ' ');
  file.write(&header_size, kPrefix);
  file.write(header.data(), header_size);
  for (const auto& [name, tensor] : sorted)
    write_elements(tensor, [&](const void* data, int64_t bytes) { file.write(data, bytes); });
}

}  // namespace doppio::formats
