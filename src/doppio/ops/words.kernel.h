// For kernels that move rows of any dtype.
#pragma once

#include "doppio/base/integers.h"
#include "doppio/kernels/launch.h"
#include "doppio/kernels/words.h"

namespace doppio::ops {

/// Calls `body.operator()<T>(n)` with the widest T in which runs of `sizes` elements of the tensors can move, and the
/// function n that counts such a run in T. Strings move as themselves, on the CPU.
template <class B, class Body>
void dispatch_rows(std::initializer_list<const View*> tensors, std::initializer_list<int64_t> sizes, const Body& body) {
  const DType dtype = (*tensors.begin())->dtype();
  int64_t bits = 0;
  for (const View* tensor : tensors) bits |= address_of(tensor->raw());
  for (const int64_t size : sizes) bits |= size * item_size(dtype);
  const auto with = [&]<class T>() {
    body.template operator()<T>([&](int64_t elements) { return elements * item_size(dtype) / int64_t{sizeof(T)}; });
  };
  if constexpr (std::is_same_v<B, kernels::Cpu>) {
    if (dtype == DType::String) return with.template operator()<std::string>();
  }
  kernels::dispatch_word(kernels::common_word({bits}), with);
}

}  // namespace doppio::ops
