// Two-dimensional pieces of a loop, and the copies between them that the CPU primitives are built from.
#pragma once

#include "doppio/kernels/loop.h"

namespace doppio::kernels {

/// A piece is this small so that it stays in the first-level cache between two passes.
inline constexpr int64_t kPatchBytes = 16384;

struct Extent {
  int64_t columns;
  int64_t rows;

  int64_t count() const { return columns * rows; }
  bool operator==(const Extent&) const = default;
};

struct Patch {
  std::byte* data;
  int64_t column_stride;
  int64_t row_stride;

  static Patch dense(std::byte* data, int64_t width, Extent extent) { return {data, width, width * extent.columns}; }
  bool is_dense(int64_t width, Extent extent) const {
    return column_stride == width && (extent.rows == 1 || row_stride == width * extent.columns);
  }
  bool operator==(const Patch&) const = default;
};

/// Covers elements [begin, end) of a loop, in order, with pieces of at most `limit` elements: a Patch per operand.
void for_each_patch(const Loop& loop, int64_t begin, int64_t end, int64_t limit,
                    FunctionRef<void(const Patch*, Extent)> body);

/// Copies elements of any width.
void move_patch(const Patch& dst, const Patch& src, int64_t width, Extent extent);

/// Copies and converts. Unless both are dense, the extent must fit kPatchBytes in either type.
void convert_patch(const Patch& dst, DType to, const Patch& src, DType from, Extent extent);

/// memcpy past the caches, for data that this thread will not read again. End a series with finish_streaming().
void stream_bytes(std::byte* dst, const std::byte* src, int64_t bytes);
void finish_streaming();

}  // namespace doppio::kernels
