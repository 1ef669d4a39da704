// A convolution as a matrix product whose rows are the pixels' windows, gathered as they are copied to shared memory.
// Beside the libraries' kernels it has a prologue, takes any number of channels and any gaps, and starts sooner.
#pragma once

#include <cooperative_groups.h>

#include "doppio/dnn/cuda/overlap.cuh"
#include "doppio/dnn/cuda/packets.cuh"
#include "doppio/dnn/cuda/warp_product.cuh"
#include "doppio/dnn/geometry.h"
#include "doppio/kernels/cuda/divisor.h"
#include "doppio/kernels/math.h"

namespace doppio::dnn {

/// Distances count elements.
struct GemmParameters {
  void* y;
  const void *x, *weights, *bias, *residual;
  const float *scale, *shift;
  Geometry<int> geometry;
  kernels::Divisor out_width, out_height, out_depth, kernel_width, kernel_height;
  /// A tap's share of the depth: the channels, rounded up to whole pieces.
  kernels::Divisor tap_length;
  kernels::Divisor splits, column_tiles;
  int pixels, filters, channels, depth;
  int x_pitch, y_pitch, y_step, residual_pitch;
  /// The bytes of the input that one instruction copies: 4, 8 or 16.
  int piece;
  bool pointwise, in_packets, relu;
};

/// A window's taps that are outside the padding, as a bit for each position on each axis.
inline constexpr int kMostTapsPerAxis = 12;
inline constexpr int kMostTapsInDepth = 32 - 2 * kMostTapsPerAxis;

template <int Rows, int Columns, int WarpsDown, int WarpsAcross, int Stages, int BlocksPerProcessor>
struct Tile {
  static constexpr int kRows = Rows, kColumns = Columns, kStages = Stages, kBlocks = BlocksPerProcessor;
  static constexpr int kWarpsAcross = WarpsAcross, kThreads = 32 * WarpsDown * WarpsAcross;
  static constexpr int kWarpRows = Rows / WarpsDown, kWarpColumns = Columns / WarpsAcross;
  static constexpr int kStageBytes = (Rows + Columns) * kRowBytes;
  static constexpr int kSumPitch = Columns + 8;
  static constexpr int kSumBytes = Rows * kSumPitch * sizeof(float);
};

/// Copies `Bytes` to shared memory in the background, of which only the first `valid` are read and the rest are zero.
template <int Bytes>
__device__ void copy_async(std::byte* to, const void* from, int valid) {
  const auto shared = static_cast<uint32_t>(__cvta_generic_to_shared(to));
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared), "l"(from), "r"(valid) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(shared), "l"(from), "r"(valid), "n"(Bytes)
                 : "memory");
  }
}

/// One block of threads, which computes a tile of the result, or with its cluster's other blocks a part of the depth.
template <class Product, class Shape>
class GemmBlock {
  using T = typename Product::Element;
  static constexpr int kSize = sizeof(T);
  static constexpr int kChunk = kChunkBytes / kSize;
  static constexpr int kStageDepth = kRowBytes / kSize;
  static constexpr int kRowsAtOnce = Shape::kThreads / kRowChunks;
  static constexpr int kOwnRows = Shape::kRows / kRowsAtOnce;

 public:
  __device__ GemmBlock(const GemmParameters& parameters, std::byte* shared) : p_(parameters), shared_(shared) {
    uint32_t tile = blockIdx.x;
    split_ = p_.splits.divide(tile);
    first_column_ = p_.column_tiles.divide(tile) * Shape::kColumns;
    first_row_ = tile * Shape::kRows;
    const int stages = (p_.depth + kStageDepth - 1) / kStageDepth;
    uint32_t begin = split_ * stages;
    uint32_t end = begin + stages;
    p_.splits.divide(begin);
    p_.splits.divide(end);
    first_stage_ = begin;
    stages_ = end - begin;
  }

  __device__ void run() {
    if (first_row_ == 0) prefetch_weights();
    locate_windows();
    wait_for_earlier_kernels();
    Sums<Shape::kWarpRows / 16, Shape::kWarpColumns / 8> sums = {};
    const int warp = threadIdx.x / 32;
    const int warp_row = warp / Shape::kWarpsAcross * Shape::kWarpRows;
    const int warp_column = warp % Shape::kWarpsAcross * Shape::kWarpColumns;

#pragma unroll 1
    for (int stage = 0; stage < Shape::kStages - 1; ++stage) start_stage(stage, stage);
#pragma unroll 1
    for (int stage = 0, slot = 0; stage < stages_; ++stage, slot = slot + 1 == Shape::kStages ? 0 : slot + 1) {
      std::byte* const a = shared_ + slot * Shape::kStageBytes;
      finish_stage(stage, a);
      __syncthreads();
      start_stage(stage + Shape::kStages - 1, slot == 0 ? Shape::kStages - 1 : slot - 1);
      const auto add = [&](int step) {
        Product::add(sums, a + warp_row * kRowBytes, a + (Shape::kRows + warp_column) * kRowBytes, step,
                     threadIdx.x % 32);
      };
      const int left = p_.depth - (first_stage_ + stage) * kStageDepth;
      if (left >= kStageDepth) {
#pragma unroll
        for (int step = 0; step < kRowChunks / 2; ++step) add(step);
      } else {
#pragma unroll 1
        for (int step = 0; step * 2 * kChunk < left; ++step) add(step);
      }
    }

    __syncthreads();
    float* const staged = reinterpret_cast<float*>(shared_) + (warp_row + threadIdx.x % 32 / 4) * Shape::kSumPitch +
                          warp_column + threadIdx.x % 4 * 2;
#pragma unroll
    for (int i = 0; i < Shape::kWarpRows / 8; ++i) {
#pragma unroll
      for (int j = 0; j < Shape::kWarpColumns / 8; ++j) {
        *reinterpret_cast<float2*>(staged + i * 8 * Shape::kSumPitch + j * 8) = {sums[i / 2][j][i % 2 * 2],
                                                                                 sums[i / 2][j][i % 2 * 2 + 1]};
      }
    }
    synchronize_cluster();
    write_results();
    if (p_.splits.value() > 1) synchronize_cluster();  // a block's sums must outlive their readers
  }

 private:
  __device__ const T* weights(int filter, int k) const {
    return static_cast<const T*>(p_.weights) + filter * p_.depth + k;
  }

  /// A hint, so it may come before the earlier kernels have ended.
  __device__ void prefetch_weights() const {
    const int filter = first_column_ + threadIdx.x % Shape::kColumns;
    for (int stage = threadIdx.x / Shape::kColumns; stage < stages_ && filter < p_.filters;
         stage += Shape::kThreads / Shape::kColumns)
      asm volatile("prefetch.global.L2 [%0];" ::"l"(weights(filter, (first_stage_ + stage) * kStageDepth)));
  }

  __device__ int2 window_of(uint32_t pixel) const {
    if (pixel >= p_.pixels) return {0, 0};
    const int w = p_.out_width.divide(pixel);
    const int h = p_.out_height.divide(pixel);
    const int d = p_.out_depth.divide(pixel);
    const auto taps_inside = [](const Slide<int>& axis, int position) {
      uint32_t bits = 0;
#pragma unroll 1
      for (int tap = 0; tap < axis.kernel; ++tap) bits |= (axis.holds(axis.source(position, tap)) ? 1U : 0U) << tap;
      return bits;
    };
    const Geometry<int>& g = p_.geometry;
    const uint32_t taps = taps_inside(g.width(), w) | taps_inside(g.height(), h) << kMostTapsPerAxis |
                          taps_inside(g.depth(), d) << 2 * kMostTapsPerAxis;
    const uint32_t corner = g.pixel(pixel, g.depth().source(d, 0), g.height().source(h, 0), g.width().source(w, 0));
    return {static_cast<int>(corner * p_.x_pitch), static_cast<int>(taps)};
  }

  __device__ void locate_windows() {
    __shared__ int2 found[Shape::kRows];
    if (!p_.pointwise) {
      for (int row = threadIdx.x; row < Shape::kRows; row += Shape::kThreads) found[row] = window_of(first_row_ + row);
      __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) {
      const int row = threadIdx.x / kRowChunks + i * kRowsAtOnce;
      const int pixel = first_row_ + row;
      windows_[i] = !p_.pointwise ? found[row] : pixel < p_.pixels ? int2{pixel * p_.x_pitch, -1} : int2{0, 0};
    }
  }

  /// A thread always copies the same chunk of the same rows.
  __device__ int own_depth(int stage) const {
    return (first_stage_ + stage) * kStageDepth + threadIdx.x % kRowChunks * kChunk;
  }
  __device__ static std::byte* own_chunk(std::byte* tile) {
    return tile + chunk_offset(threadIdx.x / kRowChunks, threadIdx.x % kRowChunks);
  }

  template <int Piece>
  __device__ void copy_windows(std::byte* to, int k) const {
    const Geometry<int>& g = p_.geometry;
#pragma unroll 1
    for (int done = 0; done < kChunkBytes; done += Piece) {
      uint32_t d = k + done / kSize;
      const int channel = p_.tap_length.divide(d);
      const int w = p_.kernel_width.divide(d);
      const int h = p_.kernel_height.divide(d);
      const int valid = d < g.depth().kernel ? min(Piece, (p_.channels - channel) * kSize) : 0;
      const uint32_t needed =
          1U << w | 1U << (kMostTapsPerAxis + h) | 1U << (2 * kMostTapsPerAxis + d % kMostTapsInDepth);
      const uint32_t offset =
          g.pixel(0, d * g.depth().dilation, h * g.height().dilation, w * g.width().dilation) * p_.x_pitch + channel;
#pragma unroll
      for (int i = 0; i < kOwnRows; ++i) {
        const bool inside = valid > 0 && (windows_[i].y & needed) == needed;
        const T* from = static_cast<const T*>(p_.x) + (inside ? windows_[i].x + offset : 0);
        copy_async<Piece>(to + i * kRowsAtOnce * kRowBytes + done, from, inside ? valid : 0);
      }
    }
  }

  __device__ void start_stage(int stage, int slot) const {
    if (stage < stages_) {
      std::byte* const to = own_chunk(shared_ + slot * Shape::kStageBytes);
      const int k = own_depth(stage);
      p_.piece == 16 ? copy_windows<16>(to, k) : p_.piece == 8 ? copy_windows<8>(to, k) : copy_windows<4>(to, k);
#pragma unroll
      for (int i = 0; i < Shape::kColumns / kRowsAtOnce; ++i) {
        const int filter = first_column_ + threadIdx.x / kRowChunks + i * kRowsAtOnce;
        const bool inside = filter < p_.filters && k < p_.depth;
        copy_async<16>(to + (Shape::kRows + i * kRowsAtOnce) * kRowBytes, inside ? weights(filter, k) : weights(0, 0),
                       inside ? 16 : 0);
      }
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
  }

  /// Waits for this thread's copies, and applies the prologue to them.
  __device__ void finish_stage(int stage, std::byte* tile) const {
    const auto wait = [] { asm volatile("cp.async.wait_group %0;" ::"n"(Shape::kStages - 2) : "memory"); };
    const int k = own_depth(stage);
    if (p_.scale == nullptr || k >= p_.channels) return wait();
    kernels::Packet<float, 4> scale[kChunk / 4];
    kernels::Packet<float, 4> shift[kChunk / 4];
#pragma unroll
    for (int i = 0; i < kChunk / 4; ++i) {
      scale[i] = reinterpret_cast<const kernels::Packet<float, 4>*>(p_.scale + k)[i];
      shift[i] = reinterpret_cast<const kernels::Packet<float, 4>*>(p_.shift + k)[i];
    }
    wait();
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) {
      auto* const place = reinterpret_cast<kernels::Packet<T, kChunk>*>(own_chunk(tile) + i * kRowsAtOnce * kRowBytes);
      kernels::Packet<float, kChunk> values = widened(place, true);
#pragma unroll
      for (int lane = 0; lane < kChunk; ++lane)
        values.lanes[lane] = fmaf(values.lanes[lane], scale[lane / 4].lanes[lane % 4], shift[lane / 4].lanes[lane % 4]);
      *place = rounded<T>(values.lanes, true);
    }
  }

  __device__ void synchronize_cluster() const {
#if __CUDA_ARCH__ >= 900
    if (p_.splits.value() > 1) return cooperative_groups::this_cluster().sync();
#endif
    __syncthreads();
  }

  /// Four neighbouring sums, over all the blocks of the cluster in their order.
  __device__ float4 total_at(int row, int column) const {
    auto* const own = reinterpret_cast<float4*>(shared_ + (row * Shape::kSumPitch + column) * sizeof(float));
#if __CUDA_ARCH__ >= 900
    if (p_.splits.value() > 1) {
      float4 total{};
#pragma unroll 2
      for (int block = 0; block < p_.splits.value(); ++block) {
        const float4 part = *cooperative_groups::this_cluster().map_shared_rank(own, block);
        total = {total.x + part.x, total.y + part.y, total.z + part.z, total.w + part.w};
      }
      return total;
    }
#endif
    return *own;
  }

  __device__ void write_results() const {
    using Four = kernels::Packet<T, 4>;
    constexpr int kAcross = Shape::kColumns / 4;
    constexpr int kDown = Shape::kThreads / kAcross;
    constexpr int kInFlight = Shape::kRows / kDown < 4 ? Shape::kRows / kDown : 4;
    const int column = threadIdx.x % kAcross * 4;
    const int filter = first_column_ + column;
    const int count = p_.filters - filter;
    if (count <= 0) return;
    const bool whole = p_.in_packets && count >= 4;
    using Floats = kernels::Packet<float, 4>;
    const auto load = [&](const void* base, int offset) {
      const T* from = static_cast<const T*>(base) + offset;
      if (whole) return widened(reinterpret_cast<const Four*>(from), true);
      Floats four{};
#pragma unroll
      for (int lane = 0; lane < 4; ++lane) {
        if (lane < count) four.lanes[lane] = widen(from[lane]);
      }
      return four;
    };
    const Floats bias = p_.bias != nullptr ? load(p_.bias, filter) : Floats{};
    const int rows = min(Shape::kRows, p_.pixels - first_row_);
    const int gap = kDown * p_.splits.value();
#pragma unroll 1
    for (int top = threadIdx.x / kAcross + split_ * kDown; top < rows; top += kInFlight * gap) {
      Floats residuals[kInFlight] = {};
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int row = top + i * gap;
        if (p_.residual != nullptr && row < rows)
          residuals[i] = load(p_.residual, (first_row_ + row) * p_.residual_pitch + filter);
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int row = top + i * gap;
        if (row >= rows) break;
        const float4 total = total_at(row, column);
        float values[4] = {total.x, total.y, total.z, total.w};
#pragma unroll
        for (int lane = 0; lane < 4; ++lane) values[lane] += bias.lanes[lane] + residuals[i].lanes[lane];
        const Four result = rounded<T>(values, p_.relu);
        T* const to = static_cast<T*>(p_.y) + (first_row_ + row) * p_.y_pitch + filter * p_.y_step;
        if (whole) {
          *reinterpret_cast<Four*>(to) = result;
          continue;
        }
#pragma unroll
        for (int lane = 0; lane < 4; ++lane) {
          if (lane < count) to[lane * p_.y_step] = result.lanes[lane];
        }
      }
    }
  }

  const GemmParameters& p_;
  std::byte* shared_;
  int first_row_, first_column_, split_, first_stage_, stages_;
  /// For each row that this thread copies: where its window starts, and its taps that are inside the image.
  int2 windows_[kOwnRows];
};

template <class Product, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks)
    gemm(const __grid_constant__ GemmParameters parameters) {
  extern __shared__ __align__(kRowBytes) std::byte shared[];
  GemmBlock<Product, Shape>(parameters, shared).run();
}

}  // namespace doppio::dnn
