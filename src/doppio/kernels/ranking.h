#pragma once

#include <bit>
#include "doppio/kernels/launch.h"
#include "doppio/kernels/view.h"

namespace doppio::kernels {

/// A score and an index in one number. The larger has the higher score, or of equal scores the lower index.
/// Zero stands for nothing, and NaN ranks below every other score.
using Rank = uint64_t;

DOPPIO_HD inline Rank rank_of(float score, int64_t index) {
  const auto bits = std::bit_cast<uint32_t>(score + 0.0F);  // makes -0 equal to 0
  const uint32_t ordered = score != score ? 1 : bits >> 31 != 0 ? ~bits : bits | 0x80000000;
  return Rank{ordered} << 32 | static_cast<uint32_t>(~index);
}
DOPPIO_HD inline int64_t index_of(Rank rank) { return static_cast<uint32_t>(~rank); }
DOPPIO_HD inline float score_of(Rank rank) {
  const auto ordered = static_cast<uint32_t>(rank >> 32);
  return std::bit_cast<float>(ordered >> 31 != 0 ? ordered & 0x7fffffff : ~ordered);
}

/// How many of some ranks, which descend, are above `floor`.
DOPPIO_HD inline int64_t count_above(const Rank* ranks, int64_t count, Rank floor = 0) {
  int64_t above = 0;
  for (int64_t rest = count; rest > 0;) {
    const int64_t half = rest / 2;
    const bool beyond = ranks[above + half] > floor;
    above += beyond ? half + 1 : 0;
    rest = beyond ? rest - half - 1 : half;
  }
  return above;
}

/// The bits that suffice to order some ranks, if those that tie in them keep their order.
struct RankBits {
  int begin = 0, end = 64;
};

/// Each row of `out` gets the largest of that row of `in`, which is no shorter, in descending order.
/// Both are contiguous matrices of Rank, with the dtype int64.
void keep_largest(Cpu on, const View& out, const View& in, RankBits bits = {});
void keep_largest(Cuda on, const View& out, const View& in, RankBits bits = {});

}  // namespace doppio::kernels
