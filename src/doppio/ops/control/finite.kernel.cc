#include "doppio/ops/control/finite.kernel.h"

#include "doppio/kernels/primitives.h"

namespace doppio::ops {

using namespace kernels;

namespace {

constexpr int64_t kChunk = RequireFinite::kChunk;

// Positions count back from the end, so that the first is the largest and none is zero.
template <class T>
struct FirstInChunk {
  int32_t* firsts;
  const T* x;
  int64_t count;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t chunk) const {
    const T* values = x + chunk * kChunk;
    const int64_t size = count - chunk * kChunk < kChunk ? count - chunk * kChunk : kChunk;
    // A finite value times zero is zero, and any other is NaN. Only a chunk that fails this is searched.
    const auto probe = [&](int64_t i) { return widen(values[i]) * 0; };
    const bool finite = team.sum(size, probe) == 0;
    const int32_t first =
        finite ? 0 : team.max(size, [&](int64_t i) { return probe(i) == 0 ? 0 : static_cast<int32_t>(kChunk - i); });
    team.once([&] { firsts[chunk] = first; });
  }
};

template <class T>
struct ReportFirst {
  const int32_t* firsts;
  const T* x;
  int64_t chunks;
  Fault* fault;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t) const {
    const int64_t from_end =
        team.max(chunks, [&](int64_t i) { return firsts[i] == 0 ? 0 : (chunks - 1 - i) * kChunk + firsts[i]; });
    if (from_end == 0) return;
    const int64_t index = chunks * kChunk - from_end;
    team.once([&] { fault->report(Fault::NotFinite, index, widen(x[index]) > 0 ? 1 : widen(x[index]) < 0 ? -1 : 0); });
  }
};

}  // namespace

template <class B>
void RequireFinite::operator()(B on) const {
  dispatch(Floats{}, x.dtype(), [&]<class T>() {
    for_each_row(on, firsts.count(), kChunk, FirstInChunk<T>{firsts.raw<int32_t>(), x.raw<T>(), x.count()});
    for_each_row(on, 1, firsts.count(), ReportFirst<T>{firsts.raw<int32_t>(), x.raw<T>(), firsts.count(), fault});
  });
}
template void RequireFinite::operator()(Backend) const;

}  // namespace doppio::ops
