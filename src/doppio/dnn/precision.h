#pragma once

#include <string_view>

#include "doppio/base/dtype.h"
#include "doppio/device/device.h"

namespace doppio {

/// How float32 products are computed. Their sums are float32 in every mode.
enum class Precision : uint8_t {
  FP32,  ///< in float32 throughout
  TF32,  ///< with the factors rounded to 10 bits of mantissa, on a GPU's tensor cores
  FP16,  ///< like TF32, and a model also keeps its layers' weights and results in float16
  BF16,  ///< the same with bfloat16
};

Precision parse_precision(std::string_view name);
std::string_view to_string(Precision precision);
/// Fails if the device lacks the mode.
void require_precision(Precision precision, Device device);
/// The dtype in which a model's layers keep what the net has in float32.
DType layer_dtype(Precision precision);

}  // namespace doppio
