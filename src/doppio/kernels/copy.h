#pragma once

#include "doppio/kernels/launch.h"

namespace doppio::kernels {

/// Copies, converts and broadcasts within one device. The two must not overlap, unless they are the same view on a
/// stream.
void copy(Cpu on, const View& dst, const View& src);
void copy(Cuda on, const View& dst, const View& src);
void copy(Stream stream, const View& dst, const View& src);

/// Sets every element to the one whose bytes start `bits`.
void fill(Cpu on, const View& dst, uint64_t bits);
void fill(Cuda on, const View& dst, uint64_t bits);
void fill(Stream stream, const View& dst, uint64_t bits);

}  // namespace doppio::kernels
