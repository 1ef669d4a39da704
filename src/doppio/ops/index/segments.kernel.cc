#include "doppio/ops/index/segments.kernel.h"

#include "doppio/kernels/index_list.h"
#include "doppio/kernels/primitives.h"

namespace doppio::ops {

using namespace kernels;

namespace {

constexpr size_t kMostLookups = SparseLengthsSumKernel::kMostLookups;

struct JoinLengths {
  int64_t* joined;
  int64_t segments;
  IndexList lengths[kMostLookups];

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t lookup) const {
    team.each(segments, [&](int64_t i) { joined[lookup * segments + i] = lengths[lookup][i]; });
  }
};

template <class T, size_t Capacity>
struct SumSegment {
  struct Table {
    Wide<T>* y;
    const T* data;
    IndexList indices;
    int64_t index_count, rows, y_pitch;
  };
  const int64_t* all_offsets;
  int64_t segments, width;
  Fault* fault;
  Table tables[Capacity];

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t item) const {
    const int64_t lookup = Capacity == 1 ? 0 : item / segments;
    const int64_t segment = item - lookup * segments;
    const auto [y, data, indices, index_count, rows, y_pitch] = tables[lookup];
    const int64_t* offsets = all_offsets + lookup * segments;
    const auto between = [&](int64_t from, int64_t to) {
      return static_cast<int64_t>(wrapping(offsets[to]) - wrapping(offsets[from]));
    };
    Wide<T>* sum = y + segment * y_pitch;
    team.each(width, [&](int64_t i) { sum[i] = 0; });
    if (between(0, segments) != index_count) fault->report(Fault::LengthsTotal, between(0, segments), index_count);
    const int64_t length = between(segment, segment + 1);
    if (length < 0 || length > index_count) fault->report(Fault::Length, length, index_count);
    const int64_t begin = between(0, segment);
    const int64_t end = between(0, segment + 1);
    if (begin < 0 || end > index_count) return;
    for (int64_t at = begin; at < end; ++at) {
      const int64_t index = indices[at];
      if (!fault->check_index(index, rows)) continue;
      const T* row = data + index * width;
      team.each(width, [&](int64_t i) { sum[i] += widen(row[i]); });
    }
  }
};

template <class T, size_t Capacity, class B>
void sum_segments(B on, const SparseLengthsSumKernel& kernel) {
  const View& first = kernel.lookups[0].y;
  SumSegment<T, Capacity> body{kernel.offsets.raw<int64_t>(), first.size(0), first.size(1), kernel.fault, {}};
  for (size_t i = 0; i < std::min(kernel.lookups.size(), Capacity); ++i) {
    const auto& [y, data, indices, lengths] = kernel.lookups[i];
    body.tables[i] = {y.raw<Wide<T>>(), data.raw<T>(), IndexList(indices),
                      indices.count(),  data.size(0),  y.strides()[0]};
  }
  for_each_row(on, kernel.offsets.count() - 1, body.width, body);
}

}  // namespace

template <class B>
void SparseLengthsSumKernel::operator()(B on) const {
  const bool several = lookups.size() > 1;
  if (several) {
    JoinLengths join{lengths.raw<int64_t>(), lookups[0].lengths.count(), {}};
    for (size_t i = 0; i < lookups.size(); ++i) join.lengths[i] = IndexList(lookups[i].lengths);
    for_each_row(on, static_cast<int64_t>(lookups.size()), join.segments, join);
  }
  exclusive_sum(on, offsets, several ? lengths : lookups[0].lengths);
  dispatch(Floats{}, lookups[0].data.dtype(),
           [&]<class T>() { several ? sum_segments<T, kMostLookups>(on, *this) : sum_segments<T, 1>(on, *this); });
}
template void SparseLengthsSumKernel::operator()(Backend) const;

}  // namespace doppio::ops
