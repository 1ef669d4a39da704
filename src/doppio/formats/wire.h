// What the files that see protobuf share.
#pragma once

#include <climits>

#include "caffe2.pb.h"
#include "doppio/base/check.h"
#include "doppio/device/device.h"

namespace doppio::formats {

namespace wire = doppio_wire;

inline void require_parsed(bool parsed, std::string_view what) {
  require(parsed, "it is truncated, or not a serialized Caffe2 {}", what);
}

/// Of messages in one another, which is protobuf's limit for the binary form.
inline constexpr int kMaxNesting = 100;

void parse_into(google::protobuf::Message& message, std::string_view bytes, std::string_view what);

template <class Message>
Message parse_binary(std::string_view bytes, std::string_view what) {
  Message message;
  parse_into(message, bytes, what);
  return message;
}

struct Field {
  int number;
  std::string_view bytes;
};

/// The length-delimited fields of these numbers, where they lie, and the rest of the message. It spares protobuf the
/// copying of large ones.
std::pair<std::vector<Field>, std::string> split_fields(std::string_view message, std::initializer_list<int> numbers,
                                                        std::string_view what);

/// What comes before the bytes of a length-delimited field.
std::string field_header(int number, size_t size);

/// Other backends computed the same values, so what was saved for one goes to its nearest kin.
DeviceType device_type_from(int number);

}  // namespace doppio::formats
