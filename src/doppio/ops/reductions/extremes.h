#pragma once

#include "doppio/op/context.h"

namespace doppio::ops {

/// Like sum_to, for the largest or the smallest value.
void extreme_to(Context& ctx, const View& y, const View& x, const Dims& kept, bool largest);

/// dx = dy where x equals y, and otherwise 0. The inputs broadcast.
void pass_where_equal(Context& ctx, const View& dx, const View& x, const View& y, const View& dy);

}  // namespace doppio::ops
