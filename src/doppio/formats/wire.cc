#include "doppio/formats/wire.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>

namespace doppio::formats {

using WireFormat = google::protobuf::internal::WireFormatLite;

namespace {

bool nests_deeper(std::string_view bytes, const google::protobuf::Descriptor& type, int levels, std::string_view what) {
  for (int i = 0; levels >= 0 && i < type.field_count(); ++i) {
    const auto* const inner_type = type.field(i)->message_type();
    if (inner_type == nullptr) continue;
    const std::vector<Field> found = split_fields(bytes, {type.field(i)->number()}, what).first;
    if (std::ranges::any_of(
            found, [&](const Field& inner) { return nests_deeper(inner.bytes, *inner_type, levels - 1, what); }))
      return true;
  }
  return levels < 0;
}

}  // namespace

void parse_into(google::protobuf::Message& message, std::string_view bytes, std::string_view what) {
  require(bytes.size() <= INT_MAX, "it has {} bytes, and protobuf's limit is 2 GiB", bytes.size());
  // The parser that checks for required fields would also write to stderr.
  const bool parsed = message.ParsePartialFromArray(bytes.data(), static_cast<int>(bytes.size()));
  require(parsed || !nests_deeper(bytes, *message.GetDescriptor(), kMaxNesting, what),
          "its messages are nested more than {} deep", kMaxNesting);
  require_parsed(parsed && message.IsInitialized(), what);
}

std::pair<std::vector<Field>, std::string> split_fields(std::string_view message, std::initializer_list<int> numbers,
                                                        std::string_view what) {
  require_parsed(message.size() <= INT_MAX, what);
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(message.data()),
                                               static_cast<int>(message.size()));
  std::vector<Field> fields;
  std::string rest;
  for (size_t start = 0; start < message.size(); start = input.CurrentPosition()) {
    const uint32_t tag = input.ReadTag();
    const int number = WireFormat::GetTagFieldNumber(tag);
    if (WireFormat::GetTagWireType(tag) == WireFormat::WIRETYPE_LENGTH_DELIMITED &&
        std::ranges::contains(numbers, number)) {
      int size = 0;
      require_parsed(input.ReadVarintSizeAsInt(&size) && input.Skip(size), what);
      fields.push_back({number, message.substr(input.CurrentPosition() - size, size)});
    } else {
      require_parsed(WireFormat::SkipField(&input, tag), what);
      rest += message.substr(start, input.CurrentPosition() - start);
    }
  }
  return {std::move(fields), std::move(rest)};
}

std::string field_header(int number, size_t size) {
  using Output = google::protobuf::io::CodedOutputStream;
  uint8_t header[16];
  uint8_t* const tag_end = WireFormat::WriteTagToArray(number, WireFormat::WIRETYPE_LENGTH_DELIMITED, header);
  return {header, Output::WriteVarint64ToArray(size, tag_end)};
}

DeviceType device_type_from(int number) {
  require(wire::DeviceTypeProto_IsValid(number), "device type {} is unknown", number);
  return number == wire::PROTO_CUDA || number == wire::PROTO_HIP ? DeviceType::CUDA : DeviceType::CPU;
}

}  // namespace doppio::formats
