#include "doppio/ops/elementwise/family.h"

namespace doppio::ops {

using Ordered = Types<float, double, Float16, BFloat16, int32_t, int64_t, bool>;

struct LT {
  static constexpr auto name = "LT", doc = "A < B, as bool, with broadcasting.";
  using Takes = Ordered;
  template <class T>
  DOPPIO_HD bool operator()(T a, T b) const {
    return a < b;
  }
};

struct GT {
  static constexpr auto name = "GT", doc = "A > B, as bool, with broadcasting.";
  using Takes = Ordered;
  template <class T>
  DOPPIO_HD bool operator()(T a, T b) const {
    return a > b;
  }
};

struct Not {
  static constexpr auto name = "Not", doc = "The logical opposite.";
  using Takes = Types<bool>;
  DOPPIO_HD bool operator()(bool x) const { return !x; }
};

void register_comparisons(Elementwise<kernels::Backend> family) { family.add<LT, GT, Not>(); }

}  // namespace doppio::ops
