#pragma once

#include "doppio/kernels/ranking.h"

namespace doppio::kernels {

/// Sorts all the ranks of `in` into `out`, in descending order of `bits`.
void sort_by_digits(Cuda on, const View& out, const View& in, RankBits bits);

}  // namespace doppio::kernels
