// doppio's own CPU kernels, for float32 Pixels. Unlike oneDNN's they take gaps between pixels and a prologue, need no
// preparation for a new shape, and have Winograd's algorithm.
#pragma once

#include "doppio/dnn/problems.h"

namespace doppio::dnn::cpu {

/// Groups of a few filters are left to oneDNN, unless each has one channel and one filter.
bool has_kernel(const Dims& filter_shape, int64_t groups);
/// (kernel..., channel) if depthwise. Otherwise (group, panel, kernel..., channel, filter of the panel).
Tensor pack_weights(const Tensor& weights, int64_t groups);
void convolve(const Convolution& problem);
void pool(Pooling kind, const View& y, const View& x, const Window& window);

// The algorithms. The first two take one group.
void convolve_directly(const Convolution& problem);
void convolve_by_winograd(const Convolution& problem);
bool winograd_pays(const Convolution& problem);
void convolve_depthwise(const Convolution& problem);

}  // namespace doppio::dnn::cpu
