#pragma once

#include "doppio/dnn/problems.h"

namespace doppio::dnn {

void cudnn_convolve(Stream stream, const Convolution& problem);
void cublas_matmul(Stream stream, const Product& problem);

}  // namespace doppio::dnn
