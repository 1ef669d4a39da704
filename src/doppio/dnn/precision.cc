#include "doppio/base/check.h"
#include "doppio/dnn/dnn.h"

namespace doppio {

Precision parse_precision(std::string_view name) {
  require(name == "fp32" || name == "tf32", "precision \"{}\" is not supported; use fp32 or tf32", name);
  return name == "fp32" ? Precision::FP32 : Precision::TF32;
}

std::string_view to_string(Precision precision) { return precision == Precision::FP32 ? "fp32" : "tf32"; }

void require_precision(Precision precision, Device device) {
  constexpr int kAmpere = 80;
  require(precision == Precision::FP32 || device_info(device).compute_capability >= kAmpere,
          "precision {} needs a GPU of compute capability 8.0 or above, which {} is not", precision, device);
}

}  // namespace doppio
