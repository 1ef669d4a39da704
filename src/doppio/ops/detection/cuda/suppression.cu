// Candidates are decided a round at a time. The whole GPU finds what suppresses each, and a block per list then
// settles which are kept.
#include "doppio/device/scratch.h"
#include "doppio/kernels/cuda/grid.cuh"
#include "doppio/ops/detection/suppression.h"

namespace doppio::ops {
namespace {

using kernels::Rank;

constexpr int kWarp = 32;
constexpr int kRound = kWarp * kWarp;
constexpr int kWords = kWarp + 1;
constexpr int kThreads = 256;
constexpr int64_t kMostSharesOfKept = 256;

struct Round : Suppression {
  int64_t first;
  /// (list, word, candidate). The first 32 words have a bit for each better candidate of the round that suppresses it.
  /// One more says whether a box that an earlier round kept does.
  uint32_t* suppressors;
  int* kept_counts;

  __device__ Rank candidate(int64_t list, int index) const {
    return first + index < length ? candidates[list * length + first + index] : 0;
  }
  __device__ int kept_count(int64_t list) const { return first == 0 ? 0 : kept_counts[list]; }
  __device__ uint32_t& word(int64_t list, int word, int index) const {
    return suppressors[(list * kWords + word) * kRound + index];
  }
};

/// A block compares some candidates with the boxes of one word, or with a share of the kept ones, 32 at a time.
template <class Box>
__global__ void __launch_bounds__(kThreads) find_suppressors(const __grid_constant__ Round round) {
  __shared__ Box others[kWarp];
  const int64_t list = blockIdx.x;
  const int word = blockIdx.y;
  const int index = blockIdx.z * kThreads + threadIdx.x;
  const int kept = round.kept_count(list);
  const bool in_round = word < kWarp;
  const Rank rank = kept == round.most_kept || (in_round && word > index / kWarp) ? 0 : round.candidate(list, index);
  if (!__syncthreads_or(rank != 0)) return;
  const float* const boxes = round.boxes_of(list);
  const Box box = rank != 0 ? round.box<Box>(boxes, rank) : Box{};
  uint32_t found = 0;
  const int step = in_round ? kRound : (gridDim.y - kWarp) * kWarp;
  for (int begin = (in_round ? word : word - kWarp) * kWarp; begin < (in_round ? kRound : kept); begin += step) {
    const int count = min(kWarp, (in_round ? index : kept) - begin);
    if (threadIdx.x < kWarp) {
      const int other = begin + threadIdx.x;
      const Rank theirs = in_round       ? round.candidate(list, other)
                          : other < kept ? round.kept[list * round.most_kept + other]
                                         : 0;
      others[threadIdx.x] = theirs != 0 ? round.box<Box>(boxes, theirs) : Box{};
    }
    __syncthreads();
    for (int i = 0; i < count && rank != 0; ++i) found |= (round.suppresses(others[i], box) ? 1U : 0U) << i;
    __syncthreads();
  }
  if (in_round ? rank != 0 : found != 0) round.word(list, min(word, kWarp), index) = found;
}

/// Keeps whatever nothing that is kept suppresses, until that stops changing. Each pass settles at least the best
/// candidate that is still wrong, and mostly a few passes settle all.
__global__ void __launch_bounds__(kRound) settle(const __grid_constant__ Round round) {
  __shared__ uint32_t keeps[kWarp];
  const int64_t list = blockIdx.x;
  const int index = threadIdx.x;
  const int before = round.kept_count(list);
  const Rank rank = before == round.most_kept ? 0 : round.candidate(list, index);
  uint32_t suppressors[kWarp];
#pragma unroll
  for (int word = 0; word < kWarp; ++word)
    suppressors[word] = rank != 0 && word <= index / kWarp ? round.word(list, word, index) : 0;
  const bool eligible = rank != 0 && (before == 0 || round.word(list, kWarp, index) == 0);
  round.word(list, kWarp, index) = 0;
  bool keep = eligible;
  for (bool changed = true; __syncthreads_or(changed);) {
    const uint32_t votes = __ballot_sync(~0U, keep);
    if (index % kWarp == 0) keeps[index / kWarp] = votes;
    __syncthreads();
    uint32_t against = 0;
#pragma unroll
    for (int word = 0; word < kWarp; ++word) against |= suppressors[word] & keeps[word];
    changed = keep != (eligible && against == 0);
    keep = eligible && against == 0;
  }

  int place = before + __popc(keeps[index / kWarp] & ((1U << index % kWarp) - 1));
  int total = before;
  for (int word = 0; word < kWarp; ++word) {
    place += word < index / kWarp ? __popc(keeps[word]) : 0;
    total += __popc(keeps[word]);
  }
  Rank* const kept = round.kept + list * round.most_kept;
  if (keep && place < round.most_kept) kept[place] = rank;
  for (int64_t i = total + index; i < round.most_kept && round.first + kRound >= round.length; i += kRound) kept[i] = 0;
  if (index == 0) round.kept_counts[list] = min(static_cast<int64_t>(total), round.most_kept);
}

}  // namespace

void suppress(kernels::Cuda on, const Suppression& problem) {
  if (problem.lists == 0 || problem.most_kept == 0) return;
  const Scratch suppressors(on.stream(), problem.lists * kWords * kRound * sizeof(uint32_t));
  const Scratch counts(on.stream(), problem.lists * sizeof(int));
  const auto stream = static_cast<cudaStream_t>(on.stream().native());
  for (Round round{problem, 0, suppressors.data<uint32_t>(), counts.data<int>()}; round.first < problem.length;
       round.first += kRound) {
    const int64_t candidates = std::min<int64_t>(problem.length - round.first, kRound);
    const int64_t shares = std::min(ceil_div(std::min(round.first, problem.most_kept), kWarp), kMostSharesOfKept);
    const dim3 grid(problem.lists, round.first == 0 ? ceil_div(candidates, kWarp) : kWarp + shares,
                    ceil_div(candidates, kThreads));
    (problem.rotated ? find_suppressors<RotatedBox>
                     : find_suppressors<UprightBox>)<<<grid, kThreads, 0, stream>>>(round);
    kernels::start(on, {problem.lists, kRound}, settle, round);
  }
}

}  // namespace doppio::ops
