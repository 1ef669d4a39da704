#pragma once

#include "doppio/kernels/view.h"

namespace doppio::dnn {

struct AddBias {
  View y;  ///< with the channels as its last axis
  View bias;

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::dnn
