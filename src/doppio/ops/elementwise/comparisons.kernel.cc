// Comparisons and logic.
#include "doppio/ops/elementwise/family.h"

namespace doppio::ops {
namespace comparisons {

using Ordered = Types<float, double, Float16, BFloat16, int32_t, int64_t, bool>;
using Bits = Types<int32_t, int64_t, bool>;

struct LT {
  static constexpr auto name = "LT", doc = "A < B, as bool, with broadcasting.";
  using Takes = Ordered;
  template <class T>
  DOPPIO_HD bool operator()(T a, T b) const {
    return a < b;
  }
};

struct LE {
  static constexpr auto name = "LE", doc = "A <= B, as bool, with broadcasting.";
  using Takes = Ordered;
  template <class T>
  DOPPIO_HD bool operator()(T a, T b) const {
    return a <= b;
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

struct GE {
  static constexpr auto name = "GE", doc = "A >= B, as bool, with broadcasting.";
  using Takes = Ordered;
  template <class T>
  DOPPIO_HD bool operator()(T a, T b) const {
    return a >= b;
  }
};

struct EQ {
  static constexpr auto name = "EQ", doc = "A == B, as bool, with broadcasting.";
  using Takes = Ordered;
  template <class T>
  DOPPIO_HD bool operator()(T a, T b) const {
    return a == b;
  }
};

struct NE {
  static constexpr auto name = "NE", doc = "A != B, as bool, with broadcasting.";
  using Takes = Ordered;
  template <class T>
  DOPPIO_HD bool operator()(T a, T b) const {
    return a != b;
  }
};

struct IsNaN {
  static constexpr auto name = "IsNaN", doc = "Whether x is NaN, as uint8.";
  using Takes = Floats;
  template <class T>
  DOPPIO_HD bool operator()(T x) const {
    return x != x;
  }
};

struct Not {
  static constexpr auto name = "Not", doc = "The logical opposite.";
  using Takes = Types<bool>;
  DOPPIO_HD bool operator()(bool x) const { return !x; }
};

struct And {
  static constexpr auto name = "And", doc = "Whether both hold, with broadcasting.";
  using Takes = Types<bool>;
  DOPPIO_HD bool operator()(bool a, bool b) const { return a && b; }
};

struct Or {
  static constexpr auto name = "Or", doc = "Whether either holds, with broadcasting.";
  using Takes = Types<bool>;
  DOPPIO_HD bool operator()(bool a, bool b) const { return a || b; }
};

struct Xor {
  static constexpr auto name = "Xor", doc = "Whether just one holds, with broadcasting.";
  using Takes = Types<bool>;
  DOPPIO_HD bool operator()(bool a, bool b) const { return a != b; }
};

struct BitwiseAnd {
  static constexpr auto name = "BitwiseAnd", doc = "A & B, with broadcasting.";
  using Takes = Bits;
  template <class T>
  DOPPIO_HD T operator()(T a, T b) const {
    return static_cast<T>(a & b);
  }
};

struct BitwiseOr {
  static constexpr auto name = "BitwiseOr", doc = "A | B, with broadcasting.";
  using Takes = Bits;
  template <class T>
  DOPPIO_HD T operator()(T a, T b) const {
    return static_cast<T>(a | b);
  }
};

struct BitwiseXor {
  static constexpr auto name = "BitwiseXor", doc = "A ^ B, with broadcasting.";
  using Takes = Bits;
  template <class T>
  DOPPIO_HD T operator()(T a, T b) const {
    return static_cast<T>(a ^ b);
  }
};

using Functors = Types<LT, LE, GT, GE, EQ, NE, Not, And, Or, Xor, BitwiseAnd, BitwiseOr, BitwiseXor>;

}  // namespace comparisons

#ifdef __CUDACC__
template void compile<comparisons::Functors, comparisons::IsNaN>();
#else
namespace {

/// Caffe2 gives bytes, which hold what bools would.
struct IsNaNOperator {
  static constexpr auto doc = comparisons::IsNaN::doc;

  static void describe(Schema& s) { s.takes(Floats{}).input("X").output("Y").of(Types<uint8_t>{}); }
  static TensorType infer(const Tensor& x) { return {DType::UInt8, x.shape()}; }
  static void run(Context& ctx, const Tensor& x, Tensor& y) {
    map(ctx, comparisons::IsNaN{}, View(y.raw(), DType::Bool, y.shape()), x);
  }
};

}  // namespace

void register_comparisons(Registry& registry) {
  add_functors(registry, comparisons::Functors{});
  registry.add<IsNaNOperator>(comparisons::IsNaN::name);
}
#endif

}  // namespace doppio::ops
