// Operators for watching a net.
#include "doppio/base/integers.h"
#include "doppio/ops/control/finite.kernel.h"
#include "doppio/ops/families.h"
#include "doppio/tensor/describe.h"

namespace doppio::ops {
namespace {

struct NanCheck {
  static constexpr auto doc =
      "The first input, after checking that it holds no NaN or infinity. The error gives the first such element's "
      "row-major index.";

  static void describe(Schema& s) {
    s.effect().takes(Floats{}).input("X").input("others").optional().repeated().object().output("Y").view();
  }
  static TensorType infer(const Tensor& x) { return {x.dtype(), x.shape()}; }
  static void run(Context& ctx, const Tensor& x, Tensor& y) {
    if (x.count() > 0)
      ctx.launch(
          RequireFinite{x, ctx.scratch({ceil_div(x.count(), RequireFinite::kChunk)}, DType::Int32), ctx.fault()});
    y = x;
  }
  static void gradient(Gradient& g) { g.emit("NanCheck", {g.dy(0)}, {g.dx(0)}); }
};

struct Print {
  static constexpr auto doc = "Writes a tensor's name, type and first elements to standard error.";
  int64_t limit = 1000;
  int64_t every = 1;
  bool to_file = false;
  int64_t runs = 0;
  std::string_view name;

  void describe(Schema& s) {
    s.effect().input("X").unmoved();
    s.attribute("limit", limit, "the most elements to show; 0 means the default").at_least(0);
    s.attribute("every_n", every, "print on the first run, and then on every n-th").at_least(1);
    s.attribute("to_file", to_file, "not supported");
    require(!to_file, "to_file is not supported");
    if (limit == 0) limit = Print().limit;
    name = s.input_name(0);
  }
  void run(const Tensor& x) {
    if (runs++ % every == 0)
      fmt::print(stderr, "{}", text("{}{}{}: {}\n", name, name.empty() ? "" : " ", x, first_elements(x, limit)));
  }
};

}  // namespace

void register_checks(Registry& registry) {
  registry.add<NanCheck>("NanCheck");
  registry.add<Print>("Print");
}

}  // namespace doppio::ops
