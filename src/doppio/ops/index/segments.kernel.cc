#include "doppio/ops/index/segments.kernel.h"

#include "doppio/kernels/primitives.h"

namespace doppio::ops {

using namespace kernels;

namespace {

template <class T, class Index>
struct SumSegment {
  Wide<T>* y;
  const T* data;
  const Index* indices;
  const int64_t* offsets;
  int64_t segments, index_count, rows, width;
  Fault* fault;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t segment) const {
    Wide<T>* sum = y + segment * width;
    team.each(width, [&](int64_t i) { sum[i] = 0; });
    if (offsets[segments] != index_count) fault->report(Fault::LengthsTotal, offsets[segments], index_count);
    const int64_t begin = offsets[segment];
    const int64_t end = offsets[segment + 1];
    const auto length = static_cast<int64_t>(wrapping(end) - wrapping(begin));
    if (length < 0 || length > index_count) fault->report(Fault::Length, length, index_count);
    if (begin < 0 || end > index_count) return;
    for (int64_t at = begin; at < end; ++at) {
      if (!fault->check_index(indices[at], rows)) continue;
      const T* row = data + indices[at] * width;
      team.each(width, [&](int64_t i) { sum[i] += widen(row[i]); });
    }
  }
};

}  // namespace

template <class B>
void SparseLengthsSumKernel::operator()(B on) const {
  exclusive_sum(on, offsets, lengths);
  dispatch(Floats{}, data.dtype(), [&]<class T>() {
    dispatch(Indices{}, indices.dtype(), [&]<class Index>() {
      for_each_row(on, y.size(0), y.size(1),
                   SumSegment<T, Index>{y.raw<Wide<T>>(), data.raw<T>(), indices.raw<Index>(), offsets.raw<int64_t>(),
                                        y.size(0), indices.count(), data.size(0), y.size(1), fault});
    });
  });
}
template void SparseLengthsSumKernel::operator()(Backend) const;

}  // namespace doppio::ops
