
#include "doppio/base/module.h"
#include "doppio/dnn/problems.h"

namespace doppio::dnn {

const GpuModule& gpu_module() {
  static const auto& module = *static_cast<const GpuModule*>(
      load_module("libdoppio_cudnn.so",
                  "convolutions and matrix products on a GPU need cuDNN 9 and cuBLAS 13 "
                  "(install doppio-runtime[cuda] with pip, or put them on the library path)"));
  return module;
}

}  // namespace doppio::dnn
