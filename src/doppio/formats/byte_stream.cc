#include "doppio/formats/byte_stream.h"

#include "doppio/base/integers.h"

namespace doppio::formats {

void write_elements(const Tensor& tensor, ByteSink sink) {
  constexpr int64_t kPieceBytes = 64 * kMiB;
  if (tensor.bytes() <= kPieceBytes) {
    const Tensor host = tensor.contiguous().to(Device::cpu());
    host.storage().begin(Access::Read, Stream());
    return sink(host.raw(), host.bytes());
  }
  const int64_t rows = tensor.size(0);
  const int64_t step = kPieceBytes / (tensor.bytes() / rows);
  for (int64_t row = 0; row < rows; row += std::max<int64_t>(step, 1)) {
    write_elements(step == 0 ? tensor.select(0, row) : tensor.slice(0, row, std::min(step, rows - row)), sink);
  }
}

}  // namespace doppio::formats
