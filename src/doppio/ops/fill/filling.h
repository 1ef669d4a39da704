#pragma once

#include "doppio/ops/common.h"

namespace doppio::ops {

struct Filling {
  std::vector<int64_t> shape;
  std::vector<int64_t> extra_shape;
  bool input_as_shape = false;
  DTypeAttribute dtype;

  void describe_shape(Schema& s) {
    s.attribute("shape", shape, "the output's shape, when there is no input").at_least(0);
    s.attribute("extra_shape", extra_shape, "sizes appended to the shape that the input gives").at_least(0);
    s.attribute("input_as_shape", input_as_shape, "the input holds the shape, instead of having it");
    require(s.input_count() == 0 || shape.empty(), "give the shape either as an attribute or through an input");
    require(s.input_count() > 0 || (extra_shape.empty() && !input_as_shape),
            "extra_shape and input_as_shape need an input");
    s.input("like").optional();
    input_as_shape ? s.on_host().of(Indices{}) : s.shape_only().of(AllTypes{});
    s.output("Y").of(DTypeSet(dtype.value));
  }

  static void gradient(Gradient&) {}

  TensorType infer(const Tensor* like) const {
    if (like == nullptr) return {dtype.value, Dims(shape)};
    require(!input_as_shape || like->rank() == 1, "with input_as_shape the input must be a vector");
    return {dtype.value, (input_as_shape ? Dims(like->to_vector<int64_t>()) : like->shape()) + Dims(extra_shape)};
  }
};

}  // namespace doppio::ops
