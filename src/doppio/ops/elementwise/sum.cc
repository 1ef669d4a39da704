#include "doppio/ops/elementwise/sum.kernel.h"
#include "doppio/ops/families.h"

namespace doppio::ops {
namespace {

struct Sum {
  static constexpr auto doc = "Adds tensors of one shape.";

  static void describe(Schema& s) { s.takes(Numbers{}).input("terms").repeated().strided().output("sum").in_place(); }

  static TensorType infer(Inputs terms) {
    for (const Tensor* term : terms) {
      require(term->shape() == terms[0]->shape(), "the inputs must have one shape, got {} and {}", *terms[0], *term);
    }
    return TensorType::like(*terms[0]);
  }

  static void run(Context& ctx, Inputs terms, Tensor& sum) {
    if (terms.size() == 1 && sum.raw() != terms[0]->raw()) ctx.copy(sum, *terms[0]);
    SumKernel kernel{sum, {*terms[0]}, 1};
    for (size_t i = 1; i < terms.size(); ++i) {
      kernel.terms[kernel.count++] = *terms[i];
      if (kernel.count < SumKernel::kMaxTerms && i + 1 < terms.size()) continue;
      ctx.launch(kernel);
      kernel.terms[0] = sum;
      kernel.count = 1;
    }
  }
};

}  // namespace

void register_sums(Registry& registry) { registry.add<Sum>("Sum"); }

}  // namespace doppio::ops
