// Operators that make each element from those of several tensors.
#include "doppio/ops/reduce.h"
#ifndef __CUDACC__
#include "doppio/ops/elementwise/arithmetic.h"
#include "doppio/ops/reductions/extremes.h"
#endif

namespace doppio::ops {
namespace combining {

template <template <class> class Kind>
struct Extreme {
  using Takes = WideNumbers;
  template <class T>
  DOPPIO_HD T operator()(T a, T b) const {
    return Kind<T>{}(a, b);
  }
};

struct Weighted {
  using Takes = Floats;
  const float *first_weight, *second_weight;
  template <class T>
  DOPPIO_HD T operator()(T a, T b) const {
    return (first_weight != nullptr ? *first_weight * a : a) + *second_weight * b;
  }
};

struct Products {
  using Total = SumOf<float>;
  const float *a, *b;
  DOPPIO_HD float operator()(int64_t i, Place) const { return a[i] * b[i]; }
};

struct Choose {
  using Takes = Types<uint8_t, int16_t, int32_t, int64_t>;
  template <class T>
  using Inputs = Types<uint8_t, T, T>;  // g++ does not vectorise loads of bool
  template <class T>
  DOPPIO_HD T operator()(uint8_t first, T a, T b) const {
    return first != 0 ? a : b;
  }
};

struct Gate {
  using Takes = Reals;
  template <class T>
  DOPPIO_HD T operator()(T x, T gate) const {
    return x * kernels::sigmoid(gate);
  }
};

struct Shrink {
  using Takes = Float;
  const float *norm, *factor;
  float threshold;
  DOPPIO_HD float operator()(float x) const {
    const float limit = factor != nullptr ? threshold * *factor : threshold;
    return *norm > limit ? x * (limit / *norm) : x;
  }
};

#ifndef __CUDACC__

template <template <class> class Kind>
struct Extremes {
  static constexpr auto doc = std::is_same_v<Kind<float>, MaxOf<float>>
                                  ? "The elementwise maximum of tensors of one shape. NaN wins."
                                  : "The elementwise minimum of tensors of one shape. NaN wins.";

  static void describe(Schema& s) {
    s.takes(WideNumbers{}).input("Xs").repeated().strided().output("Y").strided().in_place();
  }
  static TensorType infer(Inputs all) { return like_all(all); }
  static void run(Context& ctx, Inputs all, Tensor& y) {
    map(ctx, Extreme<Kind>{}, y, *all[0], *all.back());
    for (size_t i = 1; i + 1 < all.size(); ++i) map(ctx, Extreme<Kind>{}, y, y, *all[i]);
  }
  static void gradient(Gradient& g) { g.emit_gradient(g.with_inputs({g.y(0), g.dy(0)}, 0), g.all_dx()); }
};

struct ExtremesGradient {
  static constexpr auto doc = "dY for each input that equals Y.";

  static void describe(Schema& s) {
    outputs_for(inputs(s.takes(WideNumbers{}), {"Y", "dY", "Xs"}).repeated(), "dXs",
                std::max<size_t>(s.input_count(), 2) - 2);
  }
  static std::vector<TensorType> infer(Inputs all) { return {all.size(), like_all(all)}; }
  static void run(Context& ctx, const Tensor& y, const Tensor& dy, Inputs all, Outputs slopes) {
    for (size_t i = 0; i < all.size(); ++i) pass_where_equal(ctx, slopes[i], *all[i], y, dy);
  }
};

void require_weighted_pairs(Inputs pairs, const View& like) {
  require(pairs.size() % 2 == 0, "each tensor needs its weight");
  for (size_t i = 0; i < pairs.size(); i += 2) {
    require(pairs[i]->dtype() == like.dtype() && pairs[i]->shape() == like.shape(),
            "the tensors must be alike, got {} and {}", like, *pairs[i]);
    require(pairs[i + 1]->dtype() == DType::Float32 && pairs[i + 1]->count() == 1,
            "a weight must be one float32, got {}", *pairs[i + 1]);
  }
}

struct WeightedSum {
  static constexpr auto doc = "The sum of tensors of one shape, each followed by its weight.";
  bool gradient_on_weights = false;

  void describe(Schema& s) {
    s.input("tensors_and_weights").repeated().strided().of(Floats{}).output("Y").strided().in_place();
    s.attribute("grad_on_w", gradient_on_weights, "give the weights gradients too");
  }
  static TensorType infer(Inputs pairs) {
    require_weighted_pairs(pairs, *pairs[0]);
    return TensorType::like(*pairs[0]);
  }
  static void run(Context& ctx, Inputs pairs, Tensor& y) {
    if (pairs.size() == 2) return multiply(ctx, y, *pairs[0], converted(ctx, as_shape(*pairs[1], {}), y.dtype()));
    map(ctx, Weighted{pairs[1]->raw<float>(), pairs[3]->raw<float>()}, y, *pairs[0], *pairs[2]);
    for (size_t i = 4; i < pairs.size(); i += 2)
      map(ctx, Weighted{nullptr, pairs[i + 1]->raw<float>()}, y, y, *pairs[i]);
  }
  void gradient(Gradient& g) const {
    Gradient::Names slopes;
    for (size_t first = 0; first < (gradient_on_weights ? 2 : 1); ++first) {
      for (size_t i = first; i < g.input_count(); i += 2) slopes.push_back(g.dx(i));
    }
    g.emit_gradient(g.with_inputs({g.dy(0)}, 0), slopes);
  }
};

struct WeightedSumGradient {
  static constexpr auto doc = "The gradients of the tensors of WeightedSum, and then perhaps of its weights.";
  bool on_weights = false;

  void describe(Schema& s) {
    s.attribute("grad_on_w", on_weights, "also of the weights")
        .takes(Float{})
        .input("dY")
        .input("tensors_and_weights")
        .repeated();
    outputs_for(s, "gradients", s.input_count() / 2 * (on_weights ? 2 : 1));
  }
  static std::vector<TensorType> infer(const Tensor& dy, Inputs pairs) {
    require_weighted_pairs(pairs, dy);
    std::vector<TensorType> types(pairs.size() / 2, type_of(dy));
    for (size_t i = 1; i < pairs.size(); i += 2) types.push_back(type_of(*pairs[i]));
    return types;
  }
  void run(Context& ctx, const Tensor& dy, Inputs pairs, Outputs slopes) const {
    for (size_t i = 0, count = pairs.size() / 2; i < count; ++i) {
      if (on_weights)
        reduce(ctx, slopes[count + i], {1, dy.count(), 1}, Products{dy.raw<float>(), pairs[2 * i]->raw<float>()});
      multiply(ctx, slopes[i], dy, as_shape(*pairs[2 * i + 1], {}));
    }
  }
};

template <bool ByRows>
struct Where {
  static constexpr auto doc = ByRows ? "The rows of A where the condition holds, and otherwise those of B."
                                     : "A where the condition holds, and otherwise B.";
  bool by_rows = ByRows;

  void describe(Schema& s) {
    s.input("condition").of(Types<bool>{}).input("A").input("B").output("Y");
    if (!ByRows) s.attribute("broadcast_on_rows", by_rows, "the condition is a vector, which chooses rows");
  }
  TensorType infer(const Tensor& condition, Inputs choices) const {
    require_shape(condition, by_rows ? Dims{choices[0]->size(0)} : choices[0]->shape(), "the condition");
    return like_all(choices);
  }
  void run(Context& ctx, const Tensor& condition, const Tensor& a, const Tensor& b, Tensor& y) const {
    const int64_t width = by_rows ? as_rows(a).size(1) : 1;
    if (y.dtype() == DType::String) {
      for (int64_t i = 0; i < y.count(); ++i)
        y.raw<std::string>()[i] = (condition.raw<bool>()[i / width] ? a : b).raw<std::string>()[i];
      return;
    }
    const DType word = item_size(y.dtype()) == 1   ? DType::UInt8
                       : item_size(y.dtype()) == 2 ? DType::Int16
                       : item_size(y.dtype()) == 4 ? DType::Int32
                                                   : DType::Int64;
    const auto words = [&](const View& tensor) { return View(tensor.raw(), word, {condition.count(), width}); };
    map(ctx, Choose{}, words(y), View(condition.raw(), DType::UInt8, {condition.count(), 1}), words(a), words(b));
  }
  static void gradient(Gradient& g) {
    const std::string zeros = g.computed("ConstantFill", {g.dy(0)}, {{"dtype_of_input", 1}});
    g.emit(g.forward().type, {g.x(0), g.dy(0), zeros}, {g.dx(1)});
    g.emit(g.forward().type, {g.x(0), zeros, g.dy(0)}, {g.dx(2)});
  }
};

struct Glu {
  static constexpr auto doc = "The first half of an axis, times the sigmoid of the second.";
  int64_t axis = -1;

  void describe(Schema& s) { s.takes(Reals{}).input("X").strided().output("Y").attribute("dim", axis, "the axis"); }
  TensorType infer(const Tensor& x) const {
    require(x.size(axis) % 2 == 0, "the axis must have an even size");
    return {x.dtype(), x.shape().with(x.axis(axis), x.size(axis) / 2)};
  }
  void run(Context& ctx, const Tensor& x, Tensor& y) const {
    map(ctx, Gate{}, y, x.View::slice(axis, 0, y.size(axis)), x.View::slice(axis, y.size(axis), y.size(axis)));
  }
};

struct ClipTensorByScaling {
  static constexpr auto doc =
      "X, times threshold / norm if the norm is above the threshold. The last input multiplies the threshold.";
  float threshold = 0;

  void describe(Schema& s) {
    inputs(s.takes(Float{}), {"X", "norm", "factor"}).optional().output("Y").in_place();
    s.attribute("threshold", threshold, "the largest norm to leave alone").required();
    require(threshold > 0 || s.documenting(), "the threshold must be positive");
  }
  static TensorType infer(const Tensor& x, Inputs numbers) {
    for (const Tensor* number : numbers) require_count(*number, 1, "the norm, and the factor,");
    return type_of(x);
  }
  void run(Context& ctx, const Tensor& x, const Tensor& norm, const Tensor* factor, Tensor& y) const {
    map(ctx, Shrink{norm.raw<float>(), data_or_null<float>(factor), threshold}, y, x);
  }
};

#endif

}  // namespace combining

using namespace combining;

#ifdef __CUDACC__
template void compile<Products, Extreme<MaxOf>, Extreme<MinOf>, Weighted, Choose, Gate, Shrink>();
#else
void register_combining(Registry& registry) {
  registry.add<Extremes<MaxOf>>("Max");
  registry.add<Extremes<MinOf>>("Min");
  registry.add<ExtremesGradient>("MaxGradient");
  registry.add<ExtremesGradient>("MinGradient");
  registry.add<WeightedSum>("WeightedSum");
  registry.add<WeightedSumGradient>("WeightedSumGradient");
  registry.add<Where<false>>("Where");
  registry.add<Where<true>>("Conditional");
  registry.add<Glu>("Glu");
  registry.add<ClipTensorByScaling>("ClipTensorByScaling");
}
#endif

}  // namespace doppio::ops
