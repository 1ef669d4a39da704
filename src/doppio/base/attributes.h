#pragma once

/// Marks a function that kernels call on both the CPU and the GPU.
#ifdef __CUDACC__
#define DOPPIO_HD __host__ __device__
#else
#define DOPPIO_HD
#endif

/// Compiles a loop, with all that it calls, once per instruction set. The loader picks the best.
#if defined(__clang__) || defined(__CUDACC__) || defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
#define DOPPIO_VECTORIZED
#else
#define DOPPIO_VECTORIZED __attribute__((flatten, target_clones("default", "arch=x86-64-v3", "arch=x86-64-v4")))
#endif
