#include "doppio/op/registry.h"
#include "doppio/ops/common.h"
#include "doppio/ops/elementwise/operators.h"
#include "doppio/ops/elementwise/sum.kernel.h"

namespace doppio::ops {
namespace {

void add_up(Context& ctx, const View& result, Inputs terms, int64_t divisor, bool relu = false) {
  SumKernel kernel;
  kernel.y = result;
  for (size_t i = 0; i < terms.size(); ++i) {
    kernel.terms[kernel.count++] = *terms[i];
    if (i + 1 == terms.size()) {
      kernel.divisor = divisor;
      kernel.relu = relu;
      ctx.launch(kernel);
    } else if (kernel.count == SumKernel::kMaxTerms) {
      ctx.launch(kernel);
      kernel.terms[0] = result;
      kernel.count = 1;
    }
  }
}

struct Summing {
  static TensorType infer(Inputs terms) { return like_all(terms); }
};

struct Sum : Summing {
  static constexpr auto doc = "Adds tensors of one shape.";

  static void describe(Schema& s) {
    s.takes(Numbers{}).input("terms").repeated().strided().output("sum").strided().in_place();
  }
  static void run(Context& ctx, Inputs terms, Tensor& sum) { add_up(ctx, sum, terms, 1); }
  static void gradient(Gradient& g) {
    for (size_t i = 0; i < g.input_count(); ++i) g.pass(i, g.dy(0));
  }
};

struct Mean : Summing {
  static constexpr auto doc = "The elementwise mean of tensors of one shape.";

  static void describe(Schema& s) { s.takes(Floats{}).input("terms").repeated().strided().output("mean").in_place(); }
  static void run(Context& ctx, Inputs terms, Tensor& mean) { add_up(ctx, mean, terms, std::ssize(terms)); }
  static void gradient(Gradient& g) { g.emit("MeanGradient", {g.dy(0)}, g.all_dx()); }
};

struct MeanGradient {
  static constexpr auto doc = "dY divided by the number of outputs, which all share one tensor.";
  size_t count = 1;

  void describe(Schema& s) {
    s.takes(Floats{}).input("dY").strided().output("dX").in_place().output("more").optional().repeated().view();
    count = std::max<size_t>(s.output_count(), 1);
  }
  std::vector<TensorType> infer(const Tensor& dy) const { return {count, TensorType::like(dy)}; }
  static void run(Context& ctx, Inputs dy, Tensor& dx, Outputs more) {
    add_up(ctx, dx, dy, std::ssize(more) + 1);
    std::ranges::fill(more, dx);
  }
};

struct SumRelu : Summing {
  static constexpr auto doc = "Sum, then Relu.";

  static void describe(Schema& s) { s.takes(Floats{}).input("terms").repeated().strided().output("Y").in_place(); }
  static void run(Context& ctx, Inputs terms, Tensor& y) { add_up(ctx, y, terms, 1, true); }
  static void gradient(Gradient& g) {
    const std::string slope = g.computed("ReluGradient", {g.y(0), g.dy(0)});
    for (size_t i = 0; i < g.input_count(); ++i) g.pass(i, slope);
  }
};

struct ReluGradientOfSum {
  static constexpr auto doc = "Sum of two gradients, then ReluGradient.";

  static void describe(Schema& s) {
    s.takes(Floats{}).input("A").strided().input("B").strided().input("Y").strided().output("dX").in_place(2);
  }
  static TensorType infer(Inputs in) {
    require_count(*in[2], like_all(in.first(2)).shape.product(), "the output of Relu");
    return TensorType::like(*in[in[2]->shape() == in[0]->shape() ? 0 : 2]);
  }
  static void run(Context& ctx, const Tensor& a, const Tensor& b, const Tensor& y, Tensor& dx) {
    ctx.launch(MaskedSumKernel{dx, shaped_as(ctx, y, a), shaped_as(ctx, y, b), y});
  }
};

}  // namespace

void register_sums(Registry& registry) {
  registry.add<Sum>("Sum");
  registry.add<Mean>("Mean");
  registry.add<MeanGradient>("MeanGradient");
  registry.add<SumRelu>("SumRelu");
  registry.add_internal<ReluGradientOfSum>("ReluGradientOfSum");
}

}  // namespace doppio::ops
