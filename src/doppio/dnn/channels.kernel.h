// Elementwise kernels over images with any strides, and vectors with one value per channel.
#pragma once

#include "doppio/dnn/layer.h"

namespace doppio::dnn {

/// y = x * scale + shift, perhaps rectified. The vectors are float32.
struct ScaleAndShift {
  View y;
  View x;
  View scale;
  View shift;
  bool relu;

  template <class B>
  void operator()(B on) const;
};

/// An epilogue as a pass of its own. The sums and the residual broadcast.
struct FinishSums {
  View y;
  View sums;
  Epilogue epilogue;

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::dnn
