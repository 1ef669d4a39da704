#pragma once

#include <limits>

#include "doppio/base/parallel.h"
#include "doppio/kernels/launch.h"
#include "doppio/kernels/math.h"

namespace doppio::kernels {

/// On the CPU a team is one thread's vector lanes.
class VectorTeam {
 public:
  template <class F>
  void each(int64_t count, const F& body) const {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) body(i);
  }

  template <class F>
  auto sum(int64_t count, const F& term) const {
    return reduce(count, decltype(term(0)){}, Plus{}, term);
  }

  template <class F>
  auto max(int64_t count, const F& term) const {
    return reduce(count, std::numeric_limits<decltype(term(0))>::lowest(), Larger{}, term);
  }

  template <class T>
  void copy(T* dst, const T* src, int64_t count) const {
    std::copy_n(src, count, dst);
  }

  template <class T>
  static void add_shared(T& total, T term) {
    total = Plus{}(total, term);
  }

  template <class F>
  void once(const F& body) const {
    body();
  }

  template <class T, class Combine, class F>
  static T reduce(int64_t count, T identity, Combine combine, const F& term) {
    T result = identity;
    int64_t i = 0;
    if (count >= kLanes) {
      T lanes[kLanes];
      std::fill_n(lanes, kLanes, identity);
      [[maybe_unused]] int zero = 0;
      if constexpr (std::is_integral_v<T>) asm("" : "+r"(zero));
      for (; i + kLanes <= count; i += kLanes) {
#pragma omp simd
        for (int lane = 0; lane < kLanes; ++lane) {
          T value = term(i + lane);
          // g++ would branch around a term that it knows to be the identity, and leave the loop scalar.
          if constexpr (std::is_integral_v<T>) value ^= zero;
          lanes[lane] = combine(lanes[lane], value);
        }
      }
      result = combine_lanes<kLanes>(lanes, combine);
    }
    for (; i < count; ++i) result = combine(result, term(i));
    return result;
  }

  template <int /*Columns*/ = 1, class T, class Combine, class Row, class Store>
  static void fold(int64_t count, int64_t width, T identity, Combine combine, const Row& row, const Store& store) {
    constexpr int64_t kTile = 1024;
    for (int64_t first = 0; first < width; first += kTile) {
      const int64_t size = std::min(kTile, width - first);
      T totals[kTile];
      std::fill_n(totals, size, identity);
      for (int64_t k = 0; k < count; ++k) {
        const auto term = row(k);
#pragma omp simd
        for (int64_t j = 0; j < size; ++j) totals[j] = combine(totals[j], term(first + j));
      }
#pragma omp simd
      for (int64_t j = 0; j < size; ++j) store(first + j, totals[j]);
    }
  }

 private:
  /// A fixed number of partial results, so that every instruction set adds in one order.
  static constexpr int kLanes = 16;

  /// By halves, since one long chain would take as long as a short row.
  template <int Count, class T, class Combine>
  static T combine_lanes(const T* lanes, Combine combine) {
    if constexpr (Count == 1) {
      return lanes[0];
    } else {
      T halves[Count / 2];
#pragma omp simd
      for (int lane = 0; lane < Count / 2; ++lane) halves[lane] = combine(lanes[lane], lanes[lane + Count / 2]);
      return combine_lanes<Count / 2>(halves, combine);
    }
  }
};

namespace detail {

inline constexpr int64_t kItemsPerThread = 8192;

template <class F>
DOPPIO_VECTORIZED void run_indices(F body, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i) body(i);
}

template <class F>
DOPPIO_VECTORIZED void run_rows(F body, int64_t begin, int64_t end) {
  for (int64_t row = begin; row < end; ++row) body(VectorTeam{}, row);
}

}  // namespace detail

template <class F>
void for_each(Cpu, int64_t count, const F& body, int64_t cost = 1) {
  parallel_for(count, detail::kItemsPerThread / cost + 1,
               [&](int64_t begin, int64_t end) { detail::run_indices(body, begin, end); });
}

template <class F>
void for_each_row(Cpu, int64_t rows, int64_t width, const F& body) {
  parallel_for(rows, detail::kItemsPerThread / (width + 1) + 1,
               [&](int64_t begin, int64_t end) { detail::run_rows(body, begin, end); });
}

/// One thread takes all the rows, so the sums have a fixed order.
template <class F>
void for_each_shared_row(Cpu, int64_t rows, int64_t, const F& body) {
  detail::run_rows(body, 0, rows);
}

}  // namespace doppio::kernels
