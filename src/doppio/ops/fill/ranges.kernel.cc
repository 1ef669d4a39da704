// Fills of numbers in order, and of random integers.
#include "doppio/kernels/random.h"
#include "doppio/ops/kernel.h"
#ifndef __CUDACC__
#include <unordered_set>
#include "doppio/ops/fill/filling.h"
#endif

namespace doppio::ops {
namespace ranges {

template <class T>
struct Count {
  T* y;
  T start, step;
  DOPPIO_HD void operator()(int64_t i) const {
    y[i] = static_cast<T>(kernels::wrapping(start) + kernels::wrapping(static_cast<T>(i)) * step);
  }
};

struct DrawInteger {
  int32_t* y;
  int64_t low, choices;
  kernels::Random random;
  DOPPIO_HD void operator()(int64_t i) const { y[i] = static_cast<int32_t>(low + random.below(i, choices)); }
};

#ifndef __CUDACC__

struct Range {
  static constexpr auto doc = "The numbers from a start, or 0, up to but not including a stop, a step, or 1, apart.";

  static void describe(Schema& s) {
    s.takes(WideNumbers{})
        .input("start_or_stop")
        .on_host()
        .input("stop")
        .optional()
        .on_host()
        .input("step")
        .optional()
        .on_host()
        .output("Y");
  }
  template <class T>
  static std::array<T, 3> settings(Inputs in) {
    std::array<T, 3> all{0, 0, 1};
    for (size_t i = 0; i < in.size(); ++i) {
      require_count(*in[i], 1, "each input");
      all[in.size() == 1 ? 1 : i] = in[i]->to_vector<T>()[0];
    }
    return all;
  }
  static TensorType infer(Inputs in) {
    long double count = 0;
    dispatch(WideNumbers{}, in[0]->dtype(), [&]<class T>() {
      const auto [start, stop, step] = settings<T>(in);
      using Exact = std::conditional_t<std::is_integral_v<T>, long double, T>;
      count = std::ceil((static_cast<Exact>(stop) - static_cast<Exact>(start)) / static_cast<Exact>(step));
      require(step != 0 && count < 1e18, "there is no end to the numbers from {} to {} in steps of {}", start, stop,
              step);
    });
    return {in[0]->dtype(), {static_cast<int64_t>(std::max<long double>(count, 0))}};
  }
  static void run(Context& ctx, Inputs in, Tensor& y) {
    dispatch(WideNumbers{}, y.dtype(),
             [&]<class T>() { each(ctx, y.count(), Count<T>{y.raw<T>(), settings<T>(in)[0], settings<T>(in)[2]}); });
  }
};

struct RangeFill : Filling {
  static constexpr auto doc = "0, 1, 2 and so on, as float32 in row-major order.";

  void describe(Schema& s) { describe_shape(s); }
  static void run(Context& ctx, Tensor& y) { each(ctx, y.count(), Count<float>{y.raw<float>(), 0, 1}); }
};

struct IntegerFilling : Filling {
  int64_t low = 0;
  int64_t high = 1;

  int64_t choices() const {
    require(low <= high, "cannot draw from {} to {}", low, high);
    require(dtype.value == DType::Int64 || (std::in_range<int32_t>(low) && std::in_range<int32_t>(high)),
            "min and max must fit in int32");
    require(low > INT64_MIN, "min is too low");
    return checked_add(checked_add(high, -low), 1);
  }
};

struct UniformIntFill : IntegerFilling {
  static constexpr auto doc = "int32 values drawn uniformly from min to max, both included.";

  void describe(Schema& s) {
    dtype.value = DType::Int32;
    describe_shape(s.random());
    s.attribute("min", low, "the lowest value").or_input().attribute("max", high, "the highest value").or_input();
  }
  void run(Context& ctx, Tensor& y) const {
    each(ctx, y.count(), DrawInteger{y.raw<int32_t>(), low, choices(), ctx.random()}, 16);
  }
};

struct UniqueUniformFill : IntegerFilling {
  static constexpr auto doc =
      "Distinct integers drawn uniformly from min to max, both included, other than those to avoid.";

  void describe(Schema& s) {
    dtype.value = DType::Int32;
    s.host_only().random().attribute("dtype", dtype, "int32 or int64");
    require(DTypeSet(Indices{}).contains(dtype.value), "dtype must be int32 or int64");
    describe_shape(s);
    s.input("avoid")
        .optional()
        .of(Indices{})
        .attribute("min", low, "the lowest value")
        .required()
        .attribute("max", high, "the highest value")
        .required();
  }
  void run(Context& ctx, const Tensor*, const Tensor* avoided, Tensor& y) const {
    std::unordered_set<int64_t> taken;
    for (const int64_t value : avoided != nullptr ? avoided->to_vector<int64_t>() : std::vector<int64_t>()) {
      if (value >= low && value <= high) taken.insert(value);
    }
    require(y.count() <= choices() - std::ssize(taken), "there are only {} values to draw from",
            choices() - std::ssize(taken));
    const kernels::Random random = ctx.random();
    std::vector<int64_t> drawn;
    for (uint64_t attempt = 0; std::ssize(drawn) < y.count(); ++attempt) {
      if (const int64_t value = low + random.below(attempt, choices()); taken.insert(value).second)
        drawn.push_back(value);
    }
    write_integers(y, drawn);
  }
};

#endif

}  // namespace ranges

using namespace ranges;

#ifdef __CUDACC__
template void compile<Over<Count, WideNumbers>, DrawInteger>();
#else
void register_ranges(Registry& registry) {
  registry.add<Range>("Range");
  registry.add<RangeFill>("RangeFill");
  registry.add<UniformIntFill>("UniformIntFill");
  registry.add<UniqueUniformFill>("UniqueUniformFill");
}
#endif

}  // namespace doppio::ops
