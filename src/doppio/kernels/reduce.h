#pragma once

#include "doppio/kernels/launch.h"

namespace doppio::kernels {

/// Sums a contiguous (outer, n, inner) tensor over its middle axis, into a contiguous one of outer x inner.
/// Long sums are trees, so their error grows slowly. 16-bit floats are added as float.
void sum_middle(Stream stream, const View& out, const View& in);

/// One level of that: out[o, j] = in[o, j] + in[o, j + w] + ..., for matrices of w and any number of columns.
/// The dtypes are equal, or one is a 16-bit float and the other float32.
void fold(Cpu on, const View& out, const View& in);
void fold(Cuda on, const View& out, const View& in);

/// Calls `body.operator()<Out, In>()` for the types of a fold.
template <class Body>
void dispatch_fold(DType out, DType in, const Body& body) {
  dispatch(Numbers{}, item_size(in) < item_size(out) ? in : out, [&]<class T>() {
    if constexpr (is_half<T>) {
      if (out != in)
        return out == DType::Float32 ? body.template operator()<float, T>() : body.template operator()<T, float>();
    }
    body.template operator()<T, T>();
  });
}

}  // namespace doppio::kernels
