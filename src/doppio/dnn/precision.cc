#include "doppio/dnn/precision.h"

#include <algorithm>
#include <array>

#include "doppio/base/check.h"

namespace doppio {
namespace {

struct Mode {
  std::string_view name;
  int compute_capability;
  DType dtype;
};

constexpr std::array<Mode, 4> kModes{{{"fp32", 0, DType::Float32},
                                      {"tf32", 80, DType::Float32},
                                      {"fp16", 70, DType::Float16},
                                      {"bf16", 80, DType::BFloat16}}};

const Mode& mode_of(Precision precision) { return kModes[static_cast<size_t>(precision)]; }

}  // namespace

Precision parse_precision(std::string_view name) {
  const auto* const found = std::ranges::find(kModes, name, &Mode::name);
  require(found != kModes.end(), "precision \"{}\" is not supported; use fp32, tf32, fp16 or bf16", name);
  return static_cast<Precision>(found - kModes.begin());
}

std::string_view to_string(Precision precision) { return mode_of(precision).name; }
DType layer_dtype(Precision precision) { return mode_of(precision).dtype; }

void require_precision(Precision precision, Device device) {
  const int needed = mode_of(precision).compute_capability;
  require(needed == 0 || device_info(device).compute_capability >= needed,
          "precision {} needs a GPU of compute capability {}.0 or above, which {} is not", precision, needed / 10,
          device);
}

}  // namespace doppio
