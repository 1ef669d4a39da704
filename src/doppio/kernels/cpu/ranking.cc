#include "doppio/kernels/ranking.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <vector>

#include "doppio/base/parallel.h"

namespace doppio::kernels {
namespace {

void sort_descending(Rank* ranks, int64_t count) {
  constexpr int64_t kWorthVectors = 32;
  if (count < kWorthVectors) return std::sort(ranks, ranks + count, std::greater());
  thread_local const hwy::Sorter sorter;
  sorter(ranks, count, hwy::SortDescending());
}

}  // namespace

void keep_largest(Cpu, const View& out, const View& in, RankBits) {
  constexpr int64_t kRanksPerThread = 16384;
  const int64_t wanted = out.size(1);
  const int64_t given = in.size(1);
  if (out.count() == 0) return;
  parallel_for(out.size(0), kRanksPerThread / given + 1, [&](int64_t begin, int64_t end) {
    // Whenever it fills, it is cut to the best so far, and few later ranks beat the last of those.
    std::vector<Rank> pool(std::min(2 * wanted, given) + 1);
    for (int64_t row = begin; row < end; ++row) {
      Rank* const best = pool.data();
      int64_t count = 0;
      Rank floor = 0;
      const auto cut = [&] {
        std::nth_element(best, best + wanted - 1, best + count, std::greater());
        floor = best[wanted - 1];
        count = wanted;
      };
      for (const Rank rank : std::span(in.raw<Rank>() + row * given, given)) {
        best[count] = rank;
        count += rank > floor ? 1 : 0;
        if (count == 2 * wanted) cut();
      }
      if (count > wanted) cut();
      sort_descending(best, count);
      Rank* const result = out.raw<Rank>() + row * wanted;
      std::fill(std::copy_n(best, count, result), result + wanted, 0);
    }
  });
}

}  // namespace doppio::kernels
