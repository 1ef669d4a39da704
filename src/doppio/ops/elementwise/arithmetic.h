// Arithmetic for other operators. The inputs have the dtype of `y` and any strides, and broadcast.
#pragma once

#include "doppio/op/context.h"

namespace doppio::ops {

void add(Context& ctx, const View& y, const View& a, const View& b);
void subtract(Context& ctx, const View& y, const View& a, const View& b);
void multiply(Context& ctx, const View& y, const View& a, const View& b);
/// These take only floats.
void divide(Context& ctx, const View& y, const View& a, const View& b);
void scale(Context& ctx, const View& y, const View& x, double factor);
void rectify(Context& ctx, const View& values);
/// From float32 to the nearest finite float16. NaN stays NaN.
void clip_to_half(Context& ctx, const View& y, const View& x);

}  // namespace doppio::ops
