#include <immintrin.h>

#include <cstring>
#include <utility>

#include "doppio/base/integers.h"
#include "doppio/kernels/cpu/patch.h"

namespace doppio::kernels {
namespace {

// Elements of any type move as these, so they may alias anything.
template <int Width>
struct Words;
template <>
struct Words<1> {
  using Scalar [[gnu::may_alias]] = uint8_t;
  using Vector [[gnu::vector_size(16)]] = uint8_t;
};
template <>
struct Words<2> {
  using Scalar [[gnu::may_alias]] = uint16_t;
  using Vector [[gnu::vector_size(16)]] = uint16_t;
};
template <>
struct Words<4> {
  using Scalar [[gnu::may_alias]] = uint32_t;
  using Vector [[gnu::vector_size(16)]] = uint32_t;
};
template <>
struct Words<8> {
  using Scalar [[gnu::may_alias]] = uint64_t;
  using Vector [[gnu::vector_size(16)]] = uint64_t;
};

void put_longer_side_inside(Patch& dst, Patch& src, Extent& extent, int64_t fewest_columns) {
  if (extent.columns >= fewest_columns || extent.rows <= extent.columns) return;
  std::swap(dst.column_stride, dst.row_stride);
  std::swap(src.column_stride, src.row_stride);
  std::swap(extent.columns, extent.rows);
}

template <int Width>
void move_elements(Patch dst, Patch src, Extent extent) {
  put_longer_side_inside(dst, src, extent, 4);
  for (int64_t row = 0; row < extent.rows; ++row) {
    std::byte* to = dst.data + row * dst.row_stride;
    const std::byte* from = src.data + row * src.row_stride;
#pragma GCC unroll 4
    for (int64_t i = 0; i < extent.columns; ++i)
      std::memcpy(to + i * dst.column_stride, from + i * src.column_stride, Width);
  }
}

/// Rows of Chunk bytes or more, in moves of that size. The last move of a row overlaps the one before.
template <int Chunk>
DOPPIO_VECTORIZED void move_short_rows(Patch dst, Patch src, int64_t bytes, int64_t rows) {
  constexpr int kRowsAhead = 16;  // the hardware prefetches nothing across pages
  for (int64_t row = 0; row < rows; ++row, dst.data += dst.row_stride, src.data += src.row_stride) {
    __builtin_prefetch(src.data + kRowsAhead * src.row_stride);
    __builtin_prefetch(src.data + kRowsAhead * src.row_stride + bytes - 1);
    for (int64_t i = 0; i + Chunk < bytes; i += Chunk) std::memcpy(dst.data + i, src.data + i, Chunk);
    std::memcpy(dst.data + bytes - Chunk, src.data + bytes - Chunk, Chunk);
  }
}

void move_rows(const Patch& dst, const Patch& src, int64_t bytes, int64_t rows) {
  if (bytes < 2) return move_short_rows<1>(dst, src, bytes, rows);
  if (bytes < 4) return move_short_rows<2>(dst, src, bytes, rows);
  if (bytes < 8) return move_short_rows<4>(dst, src, bytes, rows);
  if (bytes < 16) return move_short_rows<8>(dst, src, bytes, rows);
  if (bytes < 64) return move_short_rows<16>(dst, src, bytes, rows);
  if (bytes <= 512) return move_short_rows<64>(dst, src, bytes, rows);
  for (int64_t row = 0; row < rows; ++row)
    std::memcpy(dst.data + row * dst.row_stride, src.data + row * src.row_stride, bytes);
}

/// Elements of an odd width, each of which is a short row.
void move_runs(Patch dst, Patch src, int64_t width, Extent extent) {
  put_longer_side_inside(dst, src, extent, 8);
  for (int64_t row = 0; row < extent.rows; ++row) {
    move_rows({dst.data + row * dst.row_stride, 1, dst.column_stride},
              {src.data + row * src.row_stride, 1, src.column_stride}, width, extent.columns);
  }
}

/// Dense rows from a source whose elements are `Step` apart. With a constant step the loop becomes shuffles.
template <int Width, int Step>
DOPPIO_VECTORIZED void gather_rows(Patch dst, Patch src, Extent extent) {
  using T = typename Words<Width>::Scalar;
  for (int64_t row = 0; row < extent.rows; ++row) {
    T* __restrict to = reinterpret_cast<T*>(dst.data + row * dst.row_stride);
    const T* __restrict from = reinterpret_cast<const T*>(src.data + row * src.row_stride);
    for (int64_t i = 0; i < extent.columns; ++i) to[i] = from[i * Step];
  }
}

/// Planes from pixels of `Channels` elements.
template <int Width, int Channels>
DOPPIO_VECTORIZED void deinterleave(Patch dst, Patch src, Extent extent) {
  using T = typename Words<Width>::Scalar;
  const T* from = reinterpret_cast<const T*>(src.data);
  T* to = reinterpret_cast<T*>(dst.data);
  const int64_t plane = dst.row_stride / Width;
#pragma GCC ivdep
  for (int64_t i = 0; i < extent.columns; ++i) {
    for (int c = 0; c < Channels; ++c) to[c * plane + i] = from[i * Channels + c];
  }
}

/// Pixels of `Channels` elements from planes.
template <int Width, int Channels>
DOPPIO_VECTORIZED void interleave(Patch dst, Patch src, Extent extent) {
  using T = typename Words<Width>::Scalar;
  const T* from = reinterpret_cast<const T*>(src.data);
  T* to = reinterpret_cast<T*>(dst.data);
  const int64_t plane = src.column_stride / Width;
#pragma GCC ivdep
  for (int64_t i = 0; i < extent.rows; ++i) {
    for (int c = 0; c < Channels; ++c) to[i * Channels + c] = from[c * plane + i];
  }
}

template <size_t Half, class Vector, size_t... I>
Vector zip(Vector a, Vector b, std::index_sequence<I...>) {
  constexpr size_t kLanes = sizeof...(I);
  return __builtin_shufflevector(a, b, (Half * kLanes / 2 + I / 2 + I % 2 * kLanes)...);
}

/// Transposes a square of 16-byte rows in registers: zipping row i with row i + n/2, log2(n) times, does it.
template <int Width>
void transpose_square(std::byte* dst, int64_t dst_stride, const std::byte* src, int64_t src_stride) {
  using Vector = typename Words<Width>::Vector;
  constexpr int kSide = 16 / Width;
  Vector rows[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) std::memcpy(&rows[i], src + i * src_stride, 16);
#pragma GCC unroll 4
  for (int round = 1; round < kSide; round *= 2) {
    Vector next[kSide];
#pragma GCC unroll 8
    for (int i = 0; i < kSide / 2; ++i) {
      next[2 * i] = zip<0>(rows[i], rows[i + kSide / 2], std::make_index_sequence<kSide>{});
      next[2 * i + 1] = zip<1>(rows[i], rows[i + kSide / 2], std::make_index_sequence<kSide>{});
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) rows[i] = next[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) std::memcpy(dst + i * dst_stride, &rows[i], 16);
}

/// The squares at the edges overlap their neighbours, so there is no scalar remainder.
template <int Width>
DOPPIO_VECTORIZED void transpose(Patch dst, Patch src, Extent extent) {
  constexpr int64_t kSide = 16 / Width;
  for (int64_t i = 0; i < extent.columns; i += kSide) {
    const int64_t column = std::min(i, extent.columns - kSide);
    for (int64_t j = 0; j < extent.rows; j += kSide) {
      const int64_t row = std::min(j, extent.rows - kSide);
      transpose_square<Width>(dst.data + row * dst.row_stride + column * Width, dst.row_stride,
                              src.data + column * src.column_stride + row * Width, src.column_stride);
    }
  }
}

template <int Width, int Channels>
bool try_channels(const Patch& dst, const Patch& src, Extent extent) {
  if (extent.rows == Channels && src.column_stride == int64_t{Width} * Channels) {
    return deinterleave<Width, Channels>(dst, src, extent), true;
  }
  if (extent.columns == Channels && dst.row_stride == int64_t{Width} * Channels) {
    return interleave<Width, Channels>(dst, src, extent), true;
  }
  return false;
}

template <int Width>
void move_words(const Patch& dst, const Patch& src, Extent extent) {
  if (dst.column_stride != Width) return move_elements<Width>(dst, src, extent);
  if (src.row_stride == Width) {
    if (try_channels<Width, 2>(dst, src, extent) || try_channels<Width, 3>(dst, src, extent) ||
        try_channels<Width, 4>(dst, src, extent)) {
      return;
    }
    if (std::min(extent.columns, extent.rows) >= 16 / Width && src.column_stride != 0) {
      return transpose<Width>(dst, src, extent);
    }
  }
  switch (extent.columns < 8 ? 1 : src.column_stride / Width) {
    case -1: return gather_rows<Width, -1>(dst, src, extent);
    case 0: return gather_rows<Width, 0>(dst, src, extent);
    case 2: return gather_rows<Width, 2>(dst, src, extent);
    case 3: return gather_rows<Width, 3>(dst, src, extent);
    case 4: return gather_rows<Width, 4>(dst, src, extent);
    default: return move_elements<Width>(dst, src, extent);
  }
}

constexpr int64_t kLine = 64;

[[gnu::target("avx")]] void stream_lines_avx(std::byte* dst, const std::byte* src, int64_t bytes) {
  for (int64_t i = 0; i < bytes; i += kLine) {
    const __m256i low = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(src + i));
    const __m256i high = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(src + i + 32));
    _mm256_stream_si256(reinterpret_cast<__m256i*>(dst + i), low);
    _mm256_stream_si256(reinterpret_cast<__m256i*>(dst + i + 32), high);
  }
}

}  // namespace

void move_patch(const Patch& dst, const Patch& src, int64_t width, Extent extent) {
  if (dst.is_dense(width, extent) && src.is_dense(width, extent)) {
    std::memcpy(dst.data, src.data, extent.count() * width);
    return;
  }
  if (dst.column_stride == width && src.column_stride == width) {
    return move_rows(dst, src, extent.columns * width, extent.rows);
  }
  switch (width) {
    case 1: return move_words<1>(dst, src, extent);
    case 2: return move_words<2>(dst, src, extent);
    case 4: return move_words<4>(dst, src, extent);
    case 8: return move_words<8>(dst, src, extent);
    case 16: return move_elements<16>(dst, src, extent);
    default: return move_runs(dst, src, width, extent);
  }
}

void stream_bytes(std::byte* dst, const std::byte* src, int64_t bytes) {
  // Only whole lines go past the cache: a partial one would cost a read and a write of memory.
  const int64_t head = std::min(-address_of(dst) & (kLine - 1), bytes);
  const int64_t body = __builtin_cpu_supports("avx") ? (bytes - head) / kLine * kLine : 0;
  if (head > 0) std::memcpy(dst, src, head);
  if (body > 0) stream_lines_avx(dst + head, src + head, body);
  if (head + body < bytes) std::memcpy(dst + head + body, src + head + body, bytes - head - body);
}

void finish_streaming() { _mm_sfence(); }

}  // namespace doppio::kernels
