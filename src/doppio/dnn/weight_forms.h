#pragma once

#include "doppio/dnn/operands.h"
#include "doppio/tensor/stream_access.h"

namespace doppio::dnn {

/// Gives weights, which are ready on a stream, other forms for the work that is queued there while it lives.
///
/// A form is kept until the weights are written. That cannot be seen of exposed memory, such as a graph's, so there it
/// is made each time, in scratch memory, which a graph can use.
class WeightForms {
 public:
  explicit WeightForms(Stream stream) : operands_(stream), access_(stream) {}

  /// Dense with its axes in `order`, and written by `make`. `variant` tells apart forms of one shape and order.
  Tensor made(const Tensor& weights, int64_t variant, const Dims& shape, const Dims& order,
              FunctionRef<void(const View&)> make);
  /// Dense with its axes in `order`, and aligned.
  Tensor in_order(const Tensor& weights, const Dims& order);

 private:
  Operands operands_;
  StreamAccess access_;
};

}  // namespace doppio::dnn
