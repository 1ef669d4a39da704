#pragma once

#include <cstddef>
#include <cstdint>

namespace doppio::kernels {

/// Many short runs of bytes in one launch.
struct CopyRuns {
  /// The table travels as the kernel's argument, which may have 4 KiB.
  static constexpr int kCapacity = 160;

  struct Run {
    std::byte* dst;
    const std::byte* src;
    int64_t bytes;
  };

  Run runs[kCapacity] = {};
  int count = 0;

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::kernels
