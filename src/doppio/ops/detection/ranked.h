// For kernels that work on lists of ranks.
#pragma once

#include "doppio/device/scratch.h"
#include "doppio/kernels/primitives.h"
#include "doppio/kernels/ranking.h"

namespace doppio::ops {

/// A matrix of ranks, or of other 64-bit integers, in scratch memory.
class Ranks : Scratch, public View {
 public:
  Ranks(Stream stream, int64_t rows, int64_t columns)
      : Scratch(stream, checked_count({rows, columns}) * int64_t{sizeof(kernels::Rank)}),
        View(Scratch::data(), DType::Int64, {rows, columns}) {}
  kernels::Rank* data() const { return raw<kernels::Rank>(); }
};

/// How many of a list's ranks are results.
struct EveryRank {
  DOPPIO_HD int64_t operator()(int64_t, const kernels::Rank* ranks, int64_t length) const {
    return kernels::count_above(ranks, length);
  }
};

namespace detail {

template <class Count>
struct CountList {
  int64_t* counts;
  const kernels::Rank* ranks;
  int64_t length;
  Count count;
  DOPPIO_HD void operator()(int64_t list) const { counts[list] = count(list, ranks + list * length, length); }
};

template <class Write>
struct WriteRow {
  const kernels::Rank* ranks;
  const int64_t* offsets;
  int64_t lists, length, rows;
  int64_t* total;
  Write write;

  DOPPIO_HD void operator()(int64_t row) const {
    if (row == rows) return void(*total = offsets[lists]);
    if (row >= offsets[lists]) return write(row, -1, 0);
    int64_t list = 0;
    for (int64_t end = lists; end - list > 1;) {
      const int64_t middle = (list + end) / 2;
      (offsets[middle] <= row ? list : end) = middle;
    }
    write(row, list, ranks[list * length + row - offsets[list]]);
  }
};

}  // namespace detail

/// Calls `write(row, list, rank)` for the first `count(list, ranks, length)` ranks of each list in turn, and with a
/// list of -1 and a rank of 0 for the rest of the `rows`. Sets `*total`, and calls `then` with the lists' offsets.
template <class B, class Count, class Write, class Then = void (*)(const int64_t*)>
void join_lists(
    B on, const Ranks& lists, int64_t rows, int64_t* total, const Count& count, const Write& write,
    const Then& then = [](const int64_t*) {}) {
  const Ranks counts(on.stream(), 1, lists.size(0));
  const Ranks offsets(on.stream(), 1, lists.size(0) + 1);
  for_each(on, lists.size(0), detail::CountList<Count>{counts.raw<int64_t>(), lists.data(), lists.size(1), count});
  exclusive_sum(on, offsets.select(0, 0), counts.select(0, 0));
  for_each(
      on, rows + 1,
      detail::WriteRow<Write>{lists.data(), offsets.raw<int64_t>(), lists.size(0), lists.size(1), rows, total, write});
  then(offsets.raw<const int64_t>());
}

}  // namespace doppio::ops
