#pragma once

#include <list>

#include "doppio/device/scratch.h"
#include "doppio/dnn/problems.h"

namespace doppio::dnn {

inline bool uses_cuda(Stream stream) { return !stream.is_host() && !gpus_are_simulated(); }

/// Few processors have 16-bit arithmetic, so the CPU computes in float32.
inline DType computed_dtype(Stream stream, DType stored) { return uses_cuda(stream) ? stored : DType::Float32; }

/// Gives a kernel or library its operands in the layout and dtype that it needs, through scratch memory where they
/// differ.
class Operands {
 public:
  explicit Operands(Stream stream) : stream_(stream) {}

  View scratch(DType dtype, const Dims& shape, const Dims& order);
  /// Dense, with the axes in `order`.
  View output(const View& view, DType dtype, const Dims& order);
  View input(const View& view, DType dtype, const Dims& order) { return filled(output(view, dtype, order), view); }
  /// Pixels with a step of 1, whose addresses are multiples of `alignment`.
  View pixel_output(const View& image, int64_t alignment = 1);
  View pixel_input(const View& image, int64_t alignment = 1) { return filled(pixel_output(image, alignment), image); }
  /// The prologue's result, in scratch memory.
  View rectified(const View& image, const Rectifier& prologue);
  /// Copies an output to where it belongs, unless it is there.
  void finish(const View& dst, const View& src) const;

 private:
  View filled(const View& dst, const View& src) const { return finish(dst, src), dst; }
  View padded_scratch(const View& image);

  Stream stream_;
  std::list<Scratch> scratch_;
};

/// What a library does itself.
struct Abilities {
  bool bias = false;
  bool whole_epilogue = false;
  bool gaps = false;  ///< between pixels
};

/// Calls `library` on a problem that has no prologue, and does around it whatever else the library cannot.
void convolve_through(Stream stream, Convolution problem, Abilities can, FunctionRef<void(const Convolution&)> library);

}  // namespace doppio::dnn
