// Changing the rows of a table that indices name. The changes to one row happen one after another, in their order.
#pragma once

#include "doppio/ops/kernel.h"

namespace doppio::ops {

/// Calls `change(team, row, k)` for each position k of the indices.
template <class F>
struct InOrder {
  F change;
  IndexList indices;
  int64_t count, rows;
  /// A GPU has the rows and positions sorted, as inverted pairs. On the CPU each of a few owners picks out its rows.
  const uint64_t* sorted;
  uint32_t owners;
  Fault* fault;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t item) const {
    if (sorted == nullptr) {
      for (int64_t k = 0; k < count; ++k) {
        const int64_t row = indices[k];
        if ((owners == 1 || static_cast<uint32_t>(row) % owners == item) && fault->check_index(row, rows))
          change(team, row, k);
      }
      return;
    }
    const uint64_t row = ~sorted[item] >> 32;
    if constexpr (requires { F::kLastWins; }) {
      const bool is_last = item + 1 == count || ~sorted[item + 1] >> 32 != row;
      if (sorted[item] != 0 && is_last) change(team, row, static_cast<uint32_t>(~sorted[item]));
      return;
    }
    if (sorted[item] == 0 || (item > 0 && ~sorted[item - 1] >> 32 == row)) return;
    for (; item < count && ~sorted[item] >> 32 == row; ++item) change(team, row, static_cast<uint32_t>(~sorted[item]));
  }
};

#ifndef __CUDACC__

const uint64_t* sort_by_row(Context& ctx, const View& indices, int64_t rows);

class RowUpdates {
 public:
  RowUpdates(Context& ctx, const View& indices, int64_t rows, int64_t width)
      : ctx_(ctx),
        indices_(indices),
        count_(indices.count()),
        rows_(rows),
        width_(width),
        sorted_(ctx.target().device.is_gpu() && count_ > 0 ? sort_by_row(ctx, indices, rows) : nullptr) {}

  template <class F>
  void operator()(const F& change) const {
    // Owners of narrower rows would share cache lines, and take longer to pick a row than to change it.
    constexpr int64_t kWorthThreads = 1 << 15, kNarrowest = 8;
    if (count_ == 0) return;
    const int owners = count_ * width_ < kWorthThreads || width_ < kNarrowest ? 1 : available_threads();
    const InOrder<F> kernel{change, indices_, count_, rows_, sorted_, static_cast<uint32_t>(owners), ctx_.fault()};
    sorted_ != nullptr ? each_row(ctx_, count_, width_, kernel) : each_row(ctx_, owners, count_ * width_, kernel);
  }

 private:
  Context& ctx_;
  IndexList indices_;
  int64_t count_, rows_, width_;
  const uint64_t* sorted_;
};

#endif

}  // namespace doppio::ops
