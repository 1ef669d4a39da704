#include "doppio/ops/detection/pyramid.kernel.h"

#include "doppio/ops/detection/ranked.h"

namespace doppio::ops {
using namespace kernels;
namespace {

struct RankRegion {
  Rank* ranks;
  const float *regions, *scores;
  int64_t width;
  bool padded;

  DOPPIO_HD void operator()(int64_t row) const {
    ranks[row] = padded && regions[row * width] == -1 ? 0 : rank_of(scores[row], row);
  }
};

struct CopyRegion {
  float* out;
  const float* regions;
  int64_t width;

  DOPPIO_HD void operator()(int64_t row, int64_t, Rank rank) const {
    for (int64_t i = 0; i < width; ++i)
      out[row * width + i] = rank != 0 ? regions[index_of(rank) * width + i] : i == 0 ? -1 : 0;
  }
};

/// Sets flags[level, row] for the row's level. Their running sum is then each region's place.
struct FlagLevel {
  int64_t* flags;
  Regions regions;
  Pyramid pyramid;
  Fault* fault;

  DOPPIO_HD void operator()(int64_t row) const {
    const int64_t own = pyramid.level_of(regions, row, fault);
    for (int64_t level = 0; level <= pyramid.highest - pyramid.lowest; ++level)
      flags[level * regions.bound + row] = level == own;
  }
};

struct PlaceRegion {
  float* sorted;
  int32_t* places;
  const int64_t* sums;
  Regions regions;

  DOPPIO_HD void operator()(int64_t row) const {
    int64_t at = row;
    while (sums[at + 1] == sums[at]) at += regions.bound;
    places[row] = static_cast<int32_t>(sums[at]);
    const int64_t added = regions.indexed ? 0 : 1;
    float* const out = sorted + sums[at] * (regions.width + added);
    out[0] = 0;
    for (int64_t i = 0; i < regions.width; ++i) out[added + i] = regions.data[row * regions.width + i];
  }
};

}  // namespace

template <class B>
void CollectKernel::operator()(B on) const {
  const Ranks all(on.stream(), 1, regions.size(0));
  const Ranks kept(on.stream(), 1, best.size(0));
  for_each(on, all.count(), RankRegion{all.data(), regions.raw<float>(), scores.raw<float>(), regions.size(1), padded});
  keep_largest(on, kept, all);
  join_lists(on, kept, best.size(0), count, EveryRank{},
             CopyRegion{best.raw<float>(), regions.raw<float>(), regions.size(1)});
}
template void CollectKernel::operator()(Backend) const;

template <class B>
void DistributeKernel::operator()(B on) const {
  const Ranks flags(on.stream(), 1, (offsets.count() - 1) * regions.bound);
  const Ranks sums(on.stream(), 1, flags.count() + 1);
  for_each(on, regions.bound, FlagLevel{flags.raw<int64_t>(), regions, pyramid, fault});
  exclusive_sum(on, sums.select(0, 0), flags.select(0, 0));
  for_each(on, regions.bound, PlaceRegion{sorted.raw<float>(), places.raw<int32_t>(), sums.raw<int64_t>(), regions});
  copy(on, offsets, View(sums.raw(), DType::Int64, offsets.shape(), {regions.bound}));
}
template void DistributeKernel::operator()(Backend) const;

}  // namespace doppio::ops
