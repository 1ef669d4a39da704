#include "doppio/kernels/copy.h"

namespace doppio::kernels {

void copy(Stream stream, const View& dst, const View& src) {
  if (dst.count() > 0 && !dst.same_as(src)) launch(stream, [dst, src](auto on) { copy(on, dst, src); });
}

void fill(Stream stream, const View& dst, uint64_t bits) {
  if (dst.count() > 0) launch(stream, [dst, bits](auto on) { fill(on, dst, bits); });
}

}  // namespace doppio::kernels
