// What a *.kernel.cc file includes. g++ compiles that file for the CPU, and nvcc again for CUDA.
//
//   map<Out, In...>(on, f, out, in...)   out = f(in...) for each element; any strides, and the inputs broadcast
//   for_each(on, count, f, [cost])         f(i) for each index, which costs as much as so many elements of a map
//   for_each_row(on, rows, width, f)     f(team, row) for each row, whose `width` items a team shares
//   for_each_shared_row(on, ...)         the same, for rows that add into shared memory with Team::add_shared
//   move_rows<T>(on, rows, width, f)     carries out the RowMove f(row) for each row
//   exclusive_sum(on, offsets, lengths)  in scan.h
//   keep_largest(on, out, in)              in ranking.h
//   copy(on, dst, src)                   in copy.h
//
// A team has each(n, f), sum(n, f) and max(n, f) over the indices below n, reduce(n, identity, combine, f), copy(dst,
// src, n), and once(f). fold(n, width, identity, combine, row, store) reduces row(k)(j) over k, and calls store(j,
// total). Functors are named, trivially copyable structs. They see 16-bit floats as float in a map.
#pragma once

#include "doppio/kernels/copy.h"
#include "doppio/kernels/index_list.h"
#include "doppio/kernels/math.h"
#include "doppio/kernels/scan.h"
#include "doppio/kernels/words.h"

#ifdef __CUDACC__
#include "doppio/kernels/cuda/for_each.cuh"
#include "doppio/kernels/cuda/map.cuh"
#include "doppio/kernels/cuda/move_rows.cuh"
#else
#include "doppio/kernels/cpu/for_each.h"
#include "doppio/kernels/cpu/map.h"
#include "doppio/kernels/cpu/move_rows.h"
#endif

namespace doppio::kernels {

#ifdef __CUDACC__
using Backend = Cuda;
#else
using Backend = Cpu;
#endif

}  // namespace doppio::kernels
