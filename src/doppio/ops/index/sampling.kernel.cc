#include "doppio/ops/index/sampling.kernel.h"

#include "doppio/kernels/primitives.h"
#include "doppio/ops/words.kernel.h"

namespace doppio::ops {

using namespace kernels;

namespace {

constexpr int64_t kGroup = Selection::kGroup;

template <class Label>
struct MaskGroup {
  uint64_t* masks;
  int32_t* counts;
  const Label* labels;
  int64_t rows;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t group) const {
    const int64_t count = rows - group * kGroup < kGroup ? rows - group * kGroup : kGroup;
    const uint64_t mask = team.sum(count, [&](int64_t i) { return uint64_t{labels[group * kGroup + i] > 0} << i; });
    team.once([&] {
      masks[group] = mask;
      counts[group] = count_bits(mask);
    });
  }
};

template <class T, bool Pick>
struct SampleRow {
  T* all;
  T* selected;
  const uint64_t* masks;
  const int64_t* offsets;
  int64_t width, selected_rows;

  DOPPIO_HD RowMove<T> operator()(int64_t row) const {
    const auto bit = static_cast<uint64_t>(row) % kGroup;
    const auto group = static_cast<uint64_t>(row) / kGroup;
    const int64_t rank = offsets[group] + count_bits(masks[group] & ((uint64_t{1} << bit) - 1));
    const auto chosen = static_cast<int64_t>(masks[group] >> bit & (rank < selected_rows ? 1 : 0));
    if constexpr (Pick) {
      return {keep_if(chosen, selected + rank * width), all + row * width, 0, width};
    } else {
      return {all + row * width, selected + rank * width, 0, chosen * width};
    }
  }
};

}  // namespace

template <class B>
void Selection::operator()(B on) const {
  constexpr int64_t kTeamWidth = 8;  // each member then has several loads in flight
  dispatch(Indices{}, labels.dtype(), [&]<class Label>() {
    for_each_row(on, masks.count(), kTeamWidth,
                 MaskGroup<Label>{masks.raw<uint64_t>(), counts.raw<int32_t>(), labels.raw<Label>(), labels.count()});
  });
  exclusive_sum(on, offsets, counts);
}
template void Selection::operator()(Backend) const;

template <class B>
void SampleKernel::operator()(B on) const {
  dispatch_rows<B>({&all, &selected}, {all.size(1)}, [&]<class T>(const auto& words) {
    const int64_t width = words(all.size(1));
    const auto move = [&]<bool Picks>() {
      move_rows<T>(on, all.size(0), width,
                   SampleRow<T, Picks>{all.raw<T>(), selected.raw<T>(), selection.masks.raw<uint64_t>(),
                                       selection.offsets.raw<int64_t>(), width, selected.size(0)});
    };
    direction == Pick ? move.template operator()<true>() : move.template operator()<false>();
  });
}
template void SampleKernel::operator()(Backend) const;

}  // namespace doppio::ops
