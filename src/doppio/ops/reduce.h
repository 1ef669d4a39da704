// Sums and extremes of terms that a kernel computes.
#pragma once

#include "doppio/ops/kernel.h"

namespace doppio::ops {

// The kinds of `Total`. NaN wins in all of them.

template <class T>
struct SumOf : kernels::Plus {
  using Value = T;
  static constexpr T kStart = 0;
};

template <class T>
struct MaxOf {
  using Value = T;
  static constexpr T kStart =
      std::is_integral_v<T> ? std::numeric_limits<T>::lowest() : -std::numeric_limits<T>::infinity();
  DOPPIO_HD T operator()(T a, T b) const { return (b > a) | (b != b) ? b : a; }
};

template <class T>
struct MinOf {
  using Value = T;
  static constexpr T kStart =
      std::is_integral_v<T> ? std::numeric_limits<T>::max() : std::numeric_limits<T>::infinity();
  DOPPIO_HD T operator()(T a, T b) const { return (b < a) | (b != b) ? b : a; }
};

/// Where a term is in a shape (outer, n, inner), whose middle axis is reduced.
struct Place {
  int64_t outer, k, inner;
};

/// The elements of a contiguous tensor as terms.
template <class Kind>
struct Elements {
  using Total = Kind;
  const typename Kind::Value* x;
  DOPPIO_HD auto operator()(int64_t i, Place) const { return x[i]; }
};

/// Reduces each of `parts` runs of the middle axis, into (outer, parts, inner).
template <class F>
struct Reduction {
  using Total = typename F::Total;
  using Value = typename Total::Value;
  F term;
  Value* y;
  int64_t outer, n, inner, parts, run, tile, tiles;
  Value divisor;

  DOPPIO_HD Value divided(Value total) const { return divisor == 1 ? total : total / divisor; }
};

template <class F>
struct AlongRows : Reduction<F> {
  using Total = typename F::Total;
  using Value = typename Total::Value;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t item) const {
    const int64_t row = this->parts == 1 ? item : item / this->parts;
    const int64_t first = (item - row * this->parts) * this->run;
    const int64_t base = row * this->n + first;
    const Value total = team.reduce(std::min(this->run, this->n - first), Value{Total::kStart}, Total{},
                                    [&](int64_t k) { return this->term(base + k, Place{row, first + k, 0}); });
    team.once([&] { this->y[item] = this->divided(total); });
  }
};

template <class F>
struct AlongColumns : Reduction<F> {
  using Total = typename F::Total;
  using Value = typename Total::Value;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t item) const {
    const int64_t result = item / this->tiles;
    const int64_t column = (item - result * this->tiles) * this->tile;
    const int64_t matrix = result / this->parts;
    const int64_t first = (result - matrix * this->parts) * this->run;
    Value* const out = this->y + result * this->inner + column;
    const auto row = [&](int64_t k) {
      return [&, k = first + k, base = (matrix * this->n + first + k) * this->inner + column](int64_t j) {
        return this->term(base + j, Place{matrix, k, column + j});
      };
    };
    team.fold(std::min(this->run, this->n - first), std::min(this->tile, this->inner - column), Value{Total::kStart},
              Total{}, row, [&](int64_t j, Value total) { out[j] = this->divided(total); });
  }
};

/// For the CPU and rows too short for its vectors, whose lanes take a row each.
template <class F>
struct AcrossRows : Reduction<F> {
  using Total = typename F::Total;
  using Value = typename Total::Value;
  static constexpr int64_t kRows = 256;

  template <class Team>
  void operator()(Team team, int64_t block) const {
    const int64_t first = block * kRows, n = this->n;
    const auto column = [&](int64_t k) {
      return [&, k](int64_t j) { return this->term((first + j) * n + k, Place{first + j, k, 0}); };
    };
    team.fold(n, std::min(kRows, this->outer - first), Value{Total::kStart}, Total{}, column,
              [&](int64_t j, Value total) { this->y[first + j] = this->divided(total); });
  }
};

/// For a GPU and plain elements: a thread takes as many columns as one load brings.
template <class Total>
struct AlongPackets : Reduction<Elements<Total>> {
  using Value = typename Total::Value;
  static constexpr int kLanes = 16 / sizeof(Value);
  using Packet = kernels::Packet<Value, kLanes>;

  bool suits() const {
    constexpr int64_t kFillsAGpu = 1 << 18;
    return this->inner % kLanes == 0 && (address_of(this->term.x) | address_of(this->y)) % sizeof(Packet) == 0 &&
           this->outer * this->parts * this->inner >= kFillsAGpu;
  }
  DOPPIO_HD void operator()(int64_t item) const {
    constexpr int kInFlight = 4;
    const int64_t pitch = this->inner / kLanes, result = item / pitch, matrix = result / this->parts;
    const int64_t first = (result - matrix * this->parts) * this->run;
    const auto count = static_cast<int>(std::min(this->run, this->n - first));
    const Packet* in =
        reinterpret_cast<const Packet*>(this->term.x) + (matrix * this->n + first - result) * pitch + item;
    Packet totals;
    for (Value& total : totals.lanes) total = Total::kStart;
    for (int k = 0; k < count; k += kInFlight, in += kInFlight * pitch) {
      Packet rows[kInFlight];
      for (int u = 0; u < kInFlight; ++u) rows[u] = in[k + u < count ? u * pitch : 0];
      for (int u = 0; u < kInFlight; ++u) {
        for (int lane = 0; lane < kLanes; ++lane)
          totals.lanes[lane] = Total{}(totals.lanes[lane], k + u < count ? rows[u].lanes[lane] : Value{Total::kStart});
      }
    }
    for (Value& total : totals.lanes) total = this->divided(total);
    reinterpret_cast<Packet*>(this->y)[item] = totals;
  }
};

template <class F>
struct ReduceKernel {
  Reduction<F> work;

  template <class B>
  void operator()(B on) const {
    const int64_t results = work.outer * work.parts;
    if constexpr (std::is_same_v<B, kernels::Cuda> && std::is_same_v<F, Elements<typename F::Total>>) {
      const AlongPackets<typename F::Total> packets{work};
      if (packets.suits()) return kernels::for_each(on, results * work.inner / packets.kLanes, packets);
    }
    if constexpr (std::is_same_v<B, kernels::Cpu>) {
      const AcrossRows<F> across{work};
      if (work.inner == 1 && work.n < kShortRow)
        return kernels::for_each_row(on, ceil_div(work.outer, across.kRows), across.kRows * work.n, across);
    }
    // The CPU needs to know the work of a row, and a GPU its width.
    work.inner == 1
        ? kernels::for_each_row(on, results, team_width(on, results, work.run, true), AlongRows<F>{work})
        : kernels::for_each_row(on, results * work.tiles, work.tile * (std::is_same_v<B, kernels::Cuda> ? 1 : work.run),
                                AlongColumns<F>{work});
  }
};

#ifndef __CUDACC__

/// How a reduction is cut up: into enough parts to fill the device, and short enough ones to keep rounding small.
struct ReductionCut {
  ReductionCut(const Dims& shape, Device device);
  int64_t parts, run, tile, tiles;
};

/// Reduces the terms of a shape (outer, n, inner) over n into a contiguous `y`, and divides by `divisor`.
template <class F>
void reduce(Context& ctx, const View& y, const Dims& shape, const F& term, int64_t divisor = 1) {
  using Value = typename F::Total::Value;
  if (y.count() == 0) return;
  const auto [parts, run, tile, tiles] = ReductionCut(shape, ctx.target().device);
  const View first = parts == 1 ? y : ctx.scratch({shape[0], parts, shape[2]}, y.dtype());
  ctx.launch(OnEitherDevice<ReduceKernel<F>>{{{term, first.raw<Value>(), shape[0], shape[1], shape[2], parts, run, tile,
                                               tiles, static_cast<Value>(parts == 1 ? divisor : 1)}}});
  if (parts > 1) reduce(ctx, y, first.shape(), Elements<typename F::Total>{first.raw<Value>()}, divisor);
}

/// The first pass of reducing `shape` to `kept`, which has a 1 for each reduced axis. It takes the run of those
/// that leaves least.
struct ReductionPass {
  ReductionPass(const Dims& shape, const Dims& kept);
  Dims merged;  ///< (outer, n, inner)
  Dims rest;
};

template <class F>
void reduce_to(Context& ctx, const View& y, const Dims& shape, const Dims& kept, const F& term, int64_t divisor = 1) {
  const auto [merged, rest] = ReductionPass(shape, kept);
  if (rest == kept) return reduce(ctx, y, merged, term, divisor);
  const View partial = ctx.scratch(rest, y.dtype());
  reduce(ctx, partial, merged, term);
  reduce_to(ctx, y, rest, kept, Elements<typename F::Total>{partial.raw<typename F::Total::Value>()}, divisor);
}

/// Sums a contiguous tensor of any numbers into a contiguous `y`, over the axes along which `kept` broadcasts to it.
void sum_to(Context& ctx, const View& y, const View& x, const Dims& kept, int64_t divisor = 1);
inline void sum_all(Context& ctx, const View& y, const View& x, int64_t divisor = 1) { sum_to(ctx, y, x, {}, divisor); }
/// The same for the squares of float32 or float64.
void sum_squares_to(Context& ctx, const View& y, const View& x, const Dims& kept, int64_t divisor = 1);
inline void sum_squares(Context& ctx, const View& y, const View& x, int64_t divisor = 1) {
  sum_squares_to(ctx, y, x, {}, divisor);
}

#endif

}  // namespace doppio::ops
