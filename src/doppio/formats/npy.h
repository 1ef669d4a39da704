#pragma once

#include "doppio/formats/byte_stream.h"

namespace doppio::formats {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// Reads a host tensor from `size` bytes, in either byte order and either axis order.
Tensor read_npy(int64_t size, ByteSource source);
void write_npy(const Tensor& tensor, ByteSink sink);

}  // namespace doppio::formats
