#include "doppio/kernels/fault.h"

#include <utility>

#include "doppio/base/check.h"

namespace doppio::kernels {

void Fault::raise() {
  const Fault seen = std::exchange(*this, {});
  const auto& [index, length, total, division] = seen.reports;
  require(length.raised == 0, "length {} is out of range for {} items", length.value, length.limit);
  require(total.raised == 0, "the lengths add up to {}, but there are {} items", total.value, total.limit);
  require(index.raised == 0, "index {} is out of range for size {}", index.value, index.limit);
  require(division.raised == 0, "integer division by zero");
}

}  // namespace doppio::kernels
