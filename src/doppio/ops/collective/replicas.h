// The tensors of a collective lie on several devices, whatever the operator's own is. So its ports are objects, which
// no step moves, and each output stays on the device of its input.
#pragma once

#include "doppio/op/operator.h"

namespace doppio::ops {

class Replicas {
 public:
  /// Declares all the remaining inputs.
  Schema& describe_inputs(Schema& s);
  /// Declares an output for each.
  void describe_outputs(Schema& s) const;

  size_t count() const { return count_; }
  std::vector<Tensor> tensors(const Context& ctx) const;
  /// The same, after checking that they have one dtype and shape.
  std::vector<Tensor> alike(const Context& ctx) const;

  /// Sets an output to the values, with the device and dtype of the input at `like`.
  void store(const Context& ctx, size_t output, const Tensor& values, size_t like) const;
  /// Sets every output to the values.
  void spread(const Context& ctx, const Tensor& values) const;
  /// The sum of the inputs, on the device of the one at `like`.
  Tensor sum(const Context& ctx, size_t like = 0) const;

 private:
  size_t first_ = 0;
  size_t count_ = 1;
};

}  // namespace doppio::ops
