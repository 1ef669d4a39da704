#include "doppio/dnn/cuda/module.h"

extern "C" const doppio::dnn::GpuModule doppio_module{doppio::dnn::tuned_convolve, doppio::dnn::cublas_matmul};
