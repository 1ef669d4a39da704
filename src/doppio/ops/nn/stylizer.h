// Caffe2's stylizer takes its noise from a blob that it does not list, and fills that if it is absent.
#pragma once

#include "doppio/op/definition.h"

namespace doppio::ops {

inline constexpr auto kStylizerNoise = "__CAFFE2_STYLIZER_NOISE__";

/// Lists the blob among the inputs of the net's stylizers. Returns its default values, or none if there is no stylizer.
std::vector<float> declare_stylizer_noise(NetDef& net);

}  // namespace doppio::ops
