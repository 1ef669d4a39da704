// Blocks sort short runs, which are then merged several at a time. No run keeps more than the result wants.
// One long row that is wanted whole is sorted by its digits.
#include "doppio/device/scratch.h"
#include "doppio/kernels/cuda/for_each.cuh"
#include "doppio/kernels/cuda/radix_sort.h"
#include "doppio/kernels/ranking.h"

namespace doppio::kernels {
namespace {

constexpr int kFirstRun = 1024;
constexpr int kMergedAtOnce = 8;

/// The runs of all the rows, each of one length.
struct Runs {
  Rank* ranks;
  int64_t per_row;
  int64_t length;

  __device__ Rank* run(int64_t row, int64_t index) const { return ranks + (row * per_row + index) * length; }
};

/// A bitonic sort, of two ranks for each thread.
__global__ void __launch_bounds__(kFirstRun / 2) sort_runs(Runs out, const Rank* in, int64_t width) {
  __shared__ Rank ranks[kFirstRun];
  const int64_t row = blockIdx.x / out.per_row;
  const int64_t index = blockIdx.x % out.per_row;
  const int length = 2 * blockDim.x;
  for (int i = threadIdx.x; i < length; i += blockDim.x)
    ranks[i] = index * kFirstRun + i < width ? in[row * width + index * kFirstRun + i] : 0;
  for (int size = 2; size <= length; size *= 2) {
    for (int gap = size / 2; gap > 0; gap /= 2) {
      __syncthreads();
      const int low = 2 * threadIdx.x - (threadIdx.x & (gap - 1));
      const Rank a = ranks[low];
      const Rank b = ranks[low + gap];
      if ((a < b) == ((low & size) == 0)) ranks[low] = b, ranks[low + gap] = a;
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < out.length; i += blockDim.x) out.run(row, index)[i] = ranks[i];
}

/// A rank finds its place by searching the other runs of its group. Runs that a last group lacks count as zeros.
struct Merge {
  Runs out;
  Runs in;
  int64_t group_size;

  __device__ void operator()(int64_t item) const {
    const int64_t position = item % in.length;
    const int64_t member = item / in.length % group_size;
    const int64_t group = item / in.length / group_size % out.per_row;
    const int64_t row = item / in.length / group_size / out.per_row;
    const int64_t first = group * group_size;
    const Rank rank = first + member < in.per_row ? in.run(row, first + member)[position] : 0;
    // The searches go in step, so that their loads overlap.
    int64_t before[kMergedAtOnce] = {};
    for (int64_t step = int64_t{1} << (63 - __clzll(in.length)); step > 0; step /= 2) {
#pragma unroll
      for (int other = 0; other < kMergedAtOnce; ++other) {
        if (other >= group_size || before[other] + step > in.length) continue;
        const Rank theirs = first + other < in.per_row ? in.run(row, first + other)[before[other] + step - 1] : 0;
        if (theirs > rank || (theirs == rank && other < member)) before[other] += step;
      }
    }
    int64_t place = position;
#pragma unroll
    for (int other = 0; other < kMergedAtOnce; ++other) place += other == member ? 0 : before[other];
    if (place < out.length) out.run(row, group)[place] = rank;
  }
};

}  // namespace

void keep_largest(Cuda on, const View& out, const View& in, RankBits bits) {
  constexpr int64_t kRanksPerBit = 4096;
  if (out.count() == 0) return;
  if (out.size(1) == in.count() && in.count() > kRanksPerBit * (bits.end - bits.begin + 8))
    return sort_by_digits(on, out, in, bits);
  const int64_t rows = out.size(0);
  std::optional<Scratch> memory[2];
  int turn = 0;
  const auto make_runs = [&](int64_t per_row, int64_t length) {
    length = std::min(length, out.size(1));
    if (per_row == 1) return Runs{out.raw<Rank>(), 1, length};
    return Runs{memory[turn ^= 1].emplace(on.stream(), rows * per_row * length * sizeof(Rank)).data<Rank>(), per_row,
                length};
  };
  Runs runs = make_runs(ceil_div(in.size(1), kFirstRun), kFirstRun);
  const auto sorted =
      static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(in.size(1), 64, kFirstRun))));
  start(on, {rows * runs.per_row, sorted / 2}, sort_runs, runs, in.raw<const Rank>(), in.size(1));
  while (runs.per_row > 1) {
    const int64_t group_size = std::min<int64_t>(runs.per_row, kMergedAtOnce);
    const Runs merged = make_runs(ceil_div(runs.per_row, group_size), runs.length * group_size);
    for_each(on, rows * merged.per_row * group_size * runs.length, Merge{merged, runs, group_size});
    runs = merged;
  }
}

}  // namespace doppio::kernels
