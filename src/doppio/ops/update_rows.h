// Changing the rows of a table that indices name. The changes to one row happen one after another, in their order.
#pragma once

#include "doppio/kernels/search.h"
#include "doppio/ops/kernel.h"
#include "doppio/ops/maps.h"

namespace doppio::ops {

/// The positions of the indices that name one row, in their order.
struct Positions {
  const uint64_t* keys;
  int64_t count;

  DOPPIO_HD Positions part(int64_t first, int64_t end) const { return {keys + first, end - first}; }
  DOPPIO_HD uint32_t operator[](int64_t i) const { return static_cast<uint32_t>(~keys[i]); }

  /// Calls `use(k, load(k))` for each. The loads run ahead, or a row that is named often would wait for each in turn.
  template <class Load, class Use>
  DOPPIO_HD void each(const Load& load, const Use& use) const {
    constexpr int kAhead = 4;  // more would take registers from the many threads whose row is named once
    int64_t i = 0;
#ifdef __CUDACC__
#pragma unroll 1
#endif
    for (; i + kAhead <= count; i += kAhead) {
      decltype(load(0)) values[kAhead];
      for (int u = 0; u < kAhead; ++u) values[u] = load((*this)[i + u]);
      for (int u = 0; u < kAhead; ++u) use((*this)[i + u], values[u]);
    }
#ifdef __CUDACC__
#pragma unroll 1
#endif
    for (; i < count; ++i) use((*this)[i], load((*this)[i]));
  }
};

/// What a GPU has of the indices: each row and position as an inverted pair, sorted, and zeros for the bad ones.
struct SortedIndices {
  const uint64_t* keys;
  int64_t count;

  DOPPIO_HD int64_t row(int64_t item) const { return static_cast<int64_t>(~keys[item] >> 32); }
  /// None, unless the item is the first of its row.
  DOPPIO_HD Positions positions(int64_t item) const {
    const int64_t own = row(item);
    if (keys[item] == 0 || (item > 0 && row(item - 1) == own)) return {keys, 0};
    return {keys + item, kernels::last_where(item, count, [&](int64_t i) { return row(i) == own; }) - item + 1};
  }
};

/// On a GPU a thread takes one column of a row through all its changes, in `change.column(row, j, positions)`.
template <class F>
struct InColumns {
  F change;
  SortedIndices sorted;
  int64_t width;

  DOPPIO_HD void operator()(int64_t item) const {
    const int64_t j = take_digit(item, width);
    const Positions positions = sorted.positions(item);
    if (positions.count > 0) change.column(sorted.row(item), j, positions);
  }
};

/// For changes in which a row's columns depend on each other.
template <class F>
struct InRows {
  F change;
  SortedIndices sorted;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t item) const {
    const Positions positions = sorted.positions(item);
    for (int64_t i = 0; i < positions.count; ++i) change(team, sorted.row(item), positions[i]);
  }
};

#ifndef __CUDACC__

/// On the CPU each of a few owners picks out its rows, and calls `change(team, row, k)` for each position k.
template <class F>
struct ByOwner {
  F change;
  IndexList indices;
  int64_t count, rows;
  uint32_t owners;
  Fault* fault;

  void operator()(kernels::VectorTeam team, int64_t owner) const {
    for (int64_t k = 0; k < count; ++k) {
      const int64_t row = indices[k];
      if ((owners == 1 || static_cast<uint32_t>(row) % owners == owner) && fault->check_index(row, rows))
        change(team, row, k);
    }
  }
};

class RowUpdates {
 public:
  /// The indices name rows of `table`, or of others that have as many.
  RowUpdates(Context& ctx, const View& indices, const View& table);

  template <class F>
  void operator()(const F& change) const {
    if (sorted_ == nullptr) return by_owner(change);
    if constexpr (requires { &F::column; }) {
      each(ctx_, count_ * change.width, InColumns<F>{change, {sorted_, count_}, change.width}, 8);
    } else {
      each_row(ctx_, count_, change.width, InRows<F>{change, {sorted_, count_}});
    }
  }

  /// Adds each of some contiguous slices, times its float32 weight or their only one, to its row of a matrix. Before
  /// that, a row is multiplied by any `factor` once for each time that it is named.
  void add(const View& matrix, const View& slices, const View& weights, const float* factor = nullptr) const;

 private:
  template <class F>
  void by_owner(const F& change) const {
    // Owners of narrower rows would share cache lines, and take longer to pick a row than to change it.
    constexpr int64_t kWorthThreads = 1 << 15, kNarrowest = 8;
    if (count_ == 0) return;
    const int64_t work = count_ * change.width;
    const uint32_t owners = work < kWorthThreads || change.width < kNarrowest ? 1 : available_threads();
    for_each_row(kernels::Cpu{}, owners, work, ByOwner<F>{change, indices_, count_, rows_, owners, ctx_.fault()});
  }

  Context& ctx_;
  IndexList indices_;
  int64_t count_, rows_;
  const uint64_t* sorted_ = nullptr;  ///< on a GPU, if there are indices
};

#endif

}  // namespace doppio::ops
