#pragma once

#include "doppio/formats/byte_stream.h"

namespace doppio::formats {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// How NumPy describes an array.
struct ArrayLayout {
  /// The kind and the width, as in "f4".
  std::string_view code;
  bool is_big_endian;
  Dims shape;
  bool is_fortran;
};

/// These read a host tensor from at most `size` bytes: its bare elements, or a .npy file. Unicode becomes UTF-8.
Tensor read_array(const ArrayLayout& layout, int64_t size, ByteSource source);
Tensor read_npy(int64_t size, ByteSource source);
void write_npy(const Tensor& tensor, ByteSink sink);

}  // namespace doppio::formats
