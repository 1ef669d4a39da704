// Segments are runs of items, given by their lengths.
#pragma once

#include "doppio/ops/kernel.h"

namespace doppio::ops {

/// Where each segment starts, and then where the last ends.
struct Offsets {
  const int64_t* starts;
  int64_t segments;

  /// Some segment, even if the lengths were bad.
  DOPPIO_HD int64_t segment_of(int64_t item) const {
    int64_t low = 0;
    // Without a branch, which the CPU could not predict.
    for (int64_t left = segments; left > 1; left -= left / 2) low += starts[low + left / 2] <= item ? left / 2 : 0;
    return low;
  }
};

/// A number for each item.
struct Numbering {
  /// That of each segment's first item. Without them they start at zero, and lie `step` apart.
  const int64_t* firsts;
  int64_t step;
  /// Whether the other items count on from the first, or repeat it.
  bool counts_on;
};

#ifndef __CUDACC__

struct Segments {
  Tensor starts;
  int64_t items;

  Offsets offsets() const { return {starts.raw<int64_t>(), starts.count() - 1}; }
};

/// Checks the lengths. If it is not told the number of items, it waits to learn it.
Segments segments_of(Context& ctx, const View& lengths, std::optional<int64_t> items = {});
void number_items(Context& ctx, const View& numbers, const Segments& segments, const Numbering& numbering);
/// The segment of each item, as int64 scratch.
View ids_of(Context& ctx, const Segments& segments);
/// How many of the ids name each of `segments`, as int64 scratch.
View count_ids(Context& ctx, const View& ids, int64_t segments);
/// The same for ascending ids. It waits for the last, unless it is told the number of segments.
View lengths_of_sorted(Context& ctx, const Tensor& ids, std::optional<int64_t> segments, bool allow_gaps);
/// Waits for the largest of some integers, or gives `least`.
int64_t largest_of(Context& ctx, const View& integers, int64_t least);

/// Row i of `y` becomes row sources[i] of `data`, or stays if there is no such row. Both are contiguous.
void pick_rows(Context& ctx, const View& y, const View& data, const View& sources);

#endif

}  // namespace doppio::ops
