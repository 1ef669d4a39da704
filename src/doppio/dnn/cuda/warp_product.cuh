// What a warp of the matrix product does with the tiles in shared memory.
#pragma once

#include "doppio/base/convert.h"

namespace doppio::dnn {

/// A row of a tile holds this much of the product's depth, as eight chunks.
inline constexpr int kRowBytes = 128;
inline constexpr int kChunkBytes = 16;
inline constexpr int kRowChunks = kRowBytes / kChunkBytes;

/// Each row has its chunks in another order, so that eight rows' chunks of one column lie in different banks.
__device__ inline int chunk_offset(int row, int chunk) {
  return row * kRowBytes + (chunk ^ row % kRowChunks) * kChunkBytes;
}

/// A lane's part of a warp's results, as the tensor cores spread them: of each block of 16 x 8, it has rows
/// lane / 4 and lane / 4 + 8, and in those columns lane % 4 * 2 and the next.
template <int Down, int Across>
using Sums = float[Down][Across][4];

/// float32 throughout, without tensor cores.
struct ExactProduct {
  using Element = float;

  /// `a` and `b` are the warp's first rows. Adds the products of chunks 2 * step and the next.
  template <int Down, int Across>
  __device__ static void add(Sums<Down, Across>& sums, const std::byte* a, const std::byte* b, int step, int lane) {
#pragma unroll 1
    for (int chunk = 2 * step; chunk < 2 * step + 2; ++chunk) {
      float4 columns[2 * Across];
#pragma unroll
      for (int j = 0; j < 2 * Across; ++j)
        columns[j] =
            *reinterpret_cast<const float4*>(b + j / 2 * 8 * kRowBytes + chunk_offset(lane % 4 * 2 + j % 2, chunk));
#pragma unroll
      for (int i = 0; i < 2 * Down; ++i) {
        const float4 row = *reinterpret_cast<const float4*>(a + i * 8 * kRowBytes + chunk_offset(lane / 4, chunk));
#pragma unroll
        for (int j = 0; j < 2 * Across; ++j) {
          float& sum = sums[i / 2][j / 2][i % 2 * 2 + j % 2];
          sum = fmaf(row.w, columns[j].w,
                     fmaf(row.z, columns[j].z, fmaf(row.y, columns[j].y, fmaf(row.x, columns[j].x, sum))));
        }
      }
    }
  }
};

/// On the tensor cores, where float32 means TF32.
template <class T>
struct TensorProduct {
  using Element = T;

  template <int Down, int Across>
  __device__ static void add(Sums<Down, Across>& sums, const std::byte* a, const std::byte* b, int step, int lane) {
    uint32_t rows[Down][4];
    uint32_t columns[Across / 2][4];
#pragma unroll
    for (int i = 0; i < Down; ++i)
      load(rows[i], a + i * 16 * kRowBytes + chunk_offset(lane % 16, 2 * step + lane / 16));
#pragma unroll
    for (int j = 0; j < Across / 2; ++j)
      load(columns[j], b + j * 16 * kRowBytes + chunk_offset(lane % 8 + lane / 16 * 8, 2 * step + lane / 8 % 2));
#pragma unroll
    for (int i = 0; i < Down; ++i) {
#pragma unroll
      for (int j = 0; j < Across; ++j)
        multiply(sums[i][j], rows[i], columns[j / 2][j % 2 * 2], columns[j / 2][j % 2 * 2 + 1]);
    }
  }

 private:
  /// Four blocks of 8 rows by one chunk. Each lane gives the address of one row.
  __device__ static void load(uint32_t (&to)[4], const std::byte* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(row))));
    if constexpr (std::is_same_v<T, float>) {
      // The tensor cores would truncate, which shrinks every sum a little.
#pragma unroll
      for (uint32_t& word : to) {
#if __CUDA_ARCH__ >= 900
        asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(word) : "f"(__uint_as_float(word)));
#else
        asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(__uint_as_float(word)));
#endif
      }
    }
  }

  __device__ static void multiply(float (&sum)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#define DOPPIO_MMA(shape_and_types)                                                                          \
  asm("mma.sync.aligned." shape_and_types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])                                               \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
    if constexpr (std::is_same_v<T, float>) {
      DOPPIO_MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
    } else if constexpr (std::is_same_v<T, Float16>) {
      DOPPIO_MMA("m16n8k16.row.col.f32.f16.f16.f32");
    } else {
      DOPPIO_MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
    }
#undef DOPPIO_MMA
  }
};

}  // namespace doppio::dnn
