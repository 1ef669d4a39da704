// What the CPU leaves to oneDNN, on dense float32 operands.
#pragma once

#include "doppio/dnn/problems.h"

namespace doppio::dnn::onednn {

/// `keeper`, if given, is the weights' storage, which then keeps them in oneDNN's packed form.
void convolve(const Convolution& problem, const View& filters, Storage* keeper);

/// Computes the gradient that the problem's pass names.
void differentiate(const Convolution& problem, const View& filters);

void matmul(const Product& problem);

}  // namespace doppio::dnn::onednn
