// What the segment reductions share. Their inputs are the data, [weights,] [indices,] and the lengths or ids.
#pragma once

#include "doppio/kernels/index_list.h"
#include "doppio/ops/common.h"

namespace doppio::ops {

enum class Cut : uint8_t { Lengths, Sorted, Unsorted };
enum class Reducer : uint8_t { Sum, Mean, WeightedSum, Max };

inline std::string_view to_string(Reducer reducer) {
  return std::array{"Sum", "Mean", "WeightedSum", "Max"}[static_cast<int>(reducer)];
}

struct Segmented {
  const Tensor *data, *weights, *indices, *segments;

  int64_t items() const { return (indices != nullptr ? indices : data)->size(0); }
  kernels::IndexList index_list() const { return kernels::IndexList(*(indices != nullptr ? indices : segments)); }
};

struct SegmentReduction {
  Cut cut;
  bool sparse;
  Reducer reducer;
  bool gradient_on_weights = false;

  Schema& describe_ports(Schema& s);
  Segmented checked(Inputs inputs) const;
  static DType result_dtype(const View& data) {
    return data.dtype() == DType::Float64 ? DType::Float64 : DType::Float32;
  }
  void emit_gradient(Gradient& g) const;
};

}  // namespace doppio::ops
