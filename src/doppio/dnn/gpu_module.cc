#include <dlfcn.h>

#include "doppio/base/check.h"
#include "doppio/dnn/problems.h"

namespace doppio::dnn {

const GpuModule& gpu_module() {
  static const GpuModule& module = []() -> const GpuModule& {
    void* library = dlopen("libdoppio_cudnn.so", RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) {
      fail(
          "convolutions and matrix products on a GPU need cuDNN 9 and cuBLAS 13 on the library path "
          "(the packages nvidia-cudnn-cu13 and nvidia-cublas have them): {}",
          dlerror());
    }
    return *static_cast<const GpuModule*>(dlsym(library, "doppio_dnn_module"));
  }();
  return module;
}

}  // namespace doppio::dnn
