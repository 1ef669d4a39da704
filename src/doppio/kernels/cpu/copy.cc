#include "doppio/kernels/copy.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <string>

#include "doppio/base/check.h"
#include "doppio/base/integers.h"
#include "doppio/base/parallel.h"
#include "doppio/kernels/cpu/host_copy.h"

namespace doppio::kernels {
namespace {

constexpr int64_t kBytesPerThread = 64 * kKiB;
constexpr int64_t kStreamingBytes = 16 * kMiB;
constexpr int64_t kShortestStreamedRow = 128;
constexpr int64_t kLine = 64;
constexpr int64_t kCacheWays = 8;

/// Copies one piece at a time. With equal dtypes the loop's elements may be several of theirs fused.
class PatchCopier {
 public:
  PatchCopier(const Loop& loop, DType to, DType from, Stores stores)
      : to_(to), from_(from), width_(loop.widths[0]), widest_(std::max(width_, loop.widths[1])), stores_(stores) {}

  int64_t patch_elements() const { return kPatchBytes / widest_; }

  void operator()(const Patch& dst, const Patch& src, Extent extent) const {
    const bool one_run = dst.is_dense(width_, extent);
    const int64_t run = (one_run ? extent.count() : extent.columns) * width_;
    if (stores_ == Stores::Cached || dst.column_stride != width_ || run < kShortestStreamedRow) {
      return write(dst, src, extent);
    }
    alignas(64) std::byte buffer[kPatchBytes];
    const bool as_is = to_ == from_ && (one_run ? src.is_dense(width_, extent) : src.column_stride == width_);
    const Patch ready = as_is ? src : Patch::dense(buffer, width_, extent);
    if (!as_is) write(ready, src, extent);
    for (int64_t row = 0; row < (one_run ? 1 : extent.rows); ++row) {
      stream_bytes(dst.data + row * dst.row_stride, ready.data + row * ready.row_stride, run);
    }
  }

  /// A transposition comes back to each row several times. Rows that would evict each other are made in a buffer.
  void transpose(const Patch& dst, const Patch& src, Extent extent) const {
    const bool rows_collide = extent.rows > kCacheWays && dst.row_stride % kKiB == 0;
    if (stores_ == Stores::Streaming || !rows_collide || dst.column_stride != width_) return (*this)(dst, src, extent);
    alignas(64) std::byte buffer[kPatchBytes];
    const Patch ready = Patch::dense(buffer, width_, extent);
    write(ready, src, extent);
    move_patch(dst, ready, width_, extent);
  }

 private:
  void write(const Patch& dst, const Patch& src, Extent extent) const {
    to_ == from_ ? move_patch(dst, src, width_, extent) : convert_patch(dst, to_, src, from_, extent);
  }

  DType to_;
  DType from_;
  int64_t width_;
  int64_t widest_;
  Stores stores_;
};

/// As square as the plane allows, so that whole cache lines are read and written.
Extent tile_extent(Extent plane, int64_t elements) {
  const auto side = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::sqrt(elements))));
  if (plane.columns <= 2 * side) return {plane.columns, std::min(plane.rows, elements / plane.columns)};
  const int64_t rows = plane.rows <= 2 * side ? plane.rows : side;
  return {std::min(plane.columns, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(elements / rows)))), rows};
}

void prefetch(const std::byte* memory, int64_t bytes) {
  for (int64_t i = 0; i < bytes; i += kLine) __builtin_prefetch(memory + i, 0, 2);
}

void prefetch_columns(const Patch& src, Extent extent) {
  const int64_t bytes = extent.rows * src.row_stride;
  if (bytes < kLine || src.column_stride <= bytes) return;  // one run, which the hardware follows
  for (int64_t column = 0; column < extent.columns; ++column) prefetch(src.data + column * src.column_stride, bytes);
}

/// The destination runs along dimension 0 and the source along `across`: that plane is copied in tiles.
void copy_transposed(Loop loop, int across, const PatchCopier& copier, Stores stores) {
  std::rotate(loop.dims + 1, loop.dims + across, loop.dims + across + 1);
  const Extent plane{loop.dims[0].size, loop.dims[1].size};
  const Extent tile = tile_extent(plane, copier.patch_elements());
  const Extent grid{ceil_div(plane.columns, tile.columns), ceil_div(plane.rows, tile.rows)};

  // Cached tiles follow the destination, so that threads share none of its lines. Streamed ones follow the source.
  const bool along_rows = stores == Stores::Cached;
  const auto locate = [&](int64_t index, Patch* patches) {
    const int64_t row = (along_rows ? index / grid.columns : index) % grid.rows * tile.rows;
    const int64_t column = (along_rows ? index : index / grid.rows) % grid.columns * tile.columns;
    for (int k = 0; k < 2; ++k) {
      patches[k] = {loop.data[k], loop.dims[0].strides[k], loop.dims[1].strides[k]};
      patches[k].data += column * patches[k].column_stride + row * patches[k].row_stride;
    }
    for (int64_t i = 2, rest = index / grid.count(); i < loop.rank; rest /= loop.dims[i++].size) {
      for (int k = 0; k < 2; ++k) patches[k].data += rest % loop.dims[i].size * loop.dims[i].strides[k];
    }
    return Extent{std::min(tile.columns, plane.columns - column), std::min(tile.rows, plane.rows - row)};
  };

  const int64_t tiles = loop.count() / plane.count() * grid.count();
  parallel_for(tiles, ceil_div(kBytesPerThread / 2, tile.count() * loop.widths[0]), [&](int64_t begin, int64_t end) {
    Patch next[2];
    Extent next_extent = locate(begin, next);
    for (int64_t index = begin; index < end; ++index) {
      const Patch dst = next[0];
      const Patch src = next[1];
      const Extent extent = next_extent;
      if (index + 1 < end) {
        next_extent = locate(index + 1, next);
        if (stores == Stores::Streaming) prefetch_columns(next[1], next_extent);
      }
      copier.transpose(dst, src, extent);
    }
    finish_streaming();
  });
}

/// Pixels and other short runs become elements, so that a permutation of them is tiled too.
void fuse_short_runs(Loop& loop) {
  const int64_t run = loop.dims[0].size * loop.widths[0];
  if (loop.rank < 3 || run >= kLine || std::has_single_bit(static_cast<uint64_t>(run)) || !loop.is_dense(0) ||
      !loop.is_dense(1))
    return;
  Loop fused = loop;
  std::copy(fused.dims + 1, fused.dims + fused.rank--, fused.dims);
  fused.widths[0] = fused.widths[1] = run;
  if (fused.fastest_dimension(1) != 0) loop = fused;
}

void copy_strings(const Loop& loop) {
  for_each_patch(loop, 0, loop.count(), 1, [](const Patch* patches, Extent) {
    *reinterpret_cast<std::string*>(patches[0].data) = *reinterpret_cast<const std::string*>(patches[1].data);
  });
}

}  // namespace

Stores stores_for(int64_t bytes) { return bytes >= kStreamingBytes ? Stores::Streaming : Stores::Cached; }

void copy_range(const Loop& loop, DType to, DType from, int64_t begin, int64_t end, Stores stores) {
  const PatchCopier copier(loop, to, from, stores);
  const bool one_run = loop.rank == 1 && loop.is_dense(0) && loop.is_dense(1);
  const bool buffered = stores == Stores::Streaming ? !one_run || to != from : !one_run && to != from;
  // Small pieces, with the source fetched ahead, keep memory reading while the streaming stores write.
  const int64_t limit = buffered                                 ? copier.patch_elements() / 8
                        : loop.rank > 1 && loop.dims[0].size < 8 ? copier.patch_elements()
                                                                 : INT64_MAX;
  for_each_patch(loop, begin, end, limit, [&](const Patch* patches, Extent extent) {
    if (buffered && one_run) prefetch(patches[1].data + kPatchBytes / 8, extent.columns * loop.widths[1]);
    copier(patches[0], patches[1], extent);
  });
  if (stores == Stores::Streaming) finish_streaming();
}

void copy(Cpu, const View& dst, const View& src) {
  Loop loop({&dst, &src});
  const DType to = dst.dtype();
  const DType from = src.dtype();
  if (to == DType::String || from == DType::String) {
    require(to == from, "cannot convert {} to {}", from, to);
    return copy_strings(loop);
  }
  if (loop.count() == 0) return;
  if (to == from && loop.rank == 1 && loop.is_dense(0) && loop.is_dense(1) &&
      loop.dims[0].size * loop.widths[0] < kBytesPerThread) {
    std::memcpy(loop.data[0], loop.data[1], loop.dims[0].size * loop.widths[0]);
    return;
  }
  if (to == from && loop.rank > 1 && loop.dims[0].size * loop.widths[0] <= 16) loop.widen_elements(16);
  if (to == from) fuse_short_runs(loop);

  const Stores stores = stores_for(dst.bytes());
  if (const int across = loop.fastest_dimension(1); across != 0 && loop.dims[0].strides[1] != 0) {
    return copy_transposed(loop, across, PatchCopier(loop, to, from, stores), stores);
  }
  // A long run that is repeated is copied piece by piece, so that each piece is read from memory once.
  if (const int64_t piece = kBytesPerThread / loop.widths[1];
      loop.repeating_dimension(1) == 1 && loop.dims[0].size >= 16 * piece) {
    return parallel_for(ceil_div(loop.dims[0].size, piece), 1, [&](int64_t begin, int64_t end) {
      for (int64_t start = begin * piece; start < end * piece; start += piece) {
        const Loop part = loop.part(0, start, std::min(piece, loop.dims[0].size - start));
        copy_range(part, to, from, 0, part.count(), stores);
      }
    });
  }
  parallel_for(loop.count(), kBytesPerThread / std::max(loop.widths[0], loop.widths[1]),
               [&](int64_t begin, int64_t end) { copy_range(loop, to, from, begin, end, stores); });
}

void fill(Cpu on, const View& dst, uint64_t bits) { copy(on, dst, View(&bits, dst.dtype(), {})); }

}  // namespace doppio::kernels
