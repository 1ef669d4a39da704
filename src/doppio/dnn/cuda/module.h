#pragma once

#include <functional>

#include "doppio/dnn/problems.h"

namespace doppio::dnn {

void tuned_convolve(Stream stream, const Convolution& problem);
void cublas_matmul(Stream stream, const Product& problem);

/// One way to compute the convolutions that have one key, and whose operands are aligned alike.
using Method = std::function<void(Stream, const Convolution&)>;
/// Takes a method and its name, which has no white space. Returns whether it wants more.
using Offer = FunctionRef<bool(const std::string& name, Method method)>;

// Each offers the methods that it has for a problem, the most promising first.
void offer_gemm(Stream stream, const Convolution& problem, Offer offer);
void offer_depthwise(Stream stream, const Convolution& problem, Offer offer);
void offer_winograd(Stream stream, const Convolution& problem, Offer offer);
void offer_cublas(Stream stream, const Convolution& problem, Offer offer);
void offer_fused_cudnn(Stream stream, const Convolution& problem, Offer offer);
void offer_plain_cudnn(Stream stream, const Convolution& problem, Offer offer);

int64_t cudnn_version();
int64_t cublas_version();

}  // namespace doppio::dnn
