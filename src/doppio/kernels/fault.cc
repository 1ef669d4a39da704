#include "doppio/kernels/fault.h"

#include <utility>

#include "doppio/base/check.h"

namespace doppio::kernels {

void Fault::raise() {
  const Fault seen = std::exchange(*this, {});
  const auto& [index, length, total, too_short, division, not_finite, region, unsorted, missing, negative, mask] =
      seen.reports;
  require(length.raised == 0, "length {} is out of range for {} items", length.value, length.limit);
  require(total.raised == 0, "the lengths add up to {}, but there are {} items", total.value, total.limit);
  require(too_short.raised == 0, "length {} is shorter than its padding of {}", too_short.value, too_short.limit);
  require(not_finite.raised == 0, "element {} is {}", not_finite.value,
          not_finite.limit == 0  ? "NaN"
          : not_finite.limit > 0 ? "inf"
                                 : "-inf");
  require(region.raised == 0, "region {} is inverted, not finite, or far larger than its map", region.value);
  require(index.raised == 0, "index {} is out of range for size {}", index.value, index.limit);
  require(unsorted.raised == 0, "{} comes after {}, but the values must not fall", unsorted.value, unsorted.limit);
  require(missing.raised == 0, "segment {} is missing", missing.value);
  require(negative.raised == 0, "element {} is negative", negative.value);
  require(mask.raised == 0, "the mask chooses {} items, but {} are given", mask.value, mask.limit);
  require(division.raised == 0, "integer division by zero");
}

}  // namespace doppio::kernels
