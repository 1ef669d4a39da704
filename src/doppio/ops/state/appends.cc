// Operators that add rows to a tensor. Its spare capacity takes them, so they copy only what is new.
#include <array>

#include "doppio/base/integers.h"
#include "doppio/op/registry.h"
#include "doppio/ops/common.h"
#include "doppio/tensor/copy.h"

namespace doppio::ops {
namespace {

TensorType appended_type(const View& a, const View& b) {
  require(a.rank() >= 1 && b.rank() >= 1, "cannot append {} to {}: both need rows", b, a);
  if (a.size(0) == 0) return {b.dtype(), b.shape()};
  require(a.dtype() == b.dtype() && a.shape().from(1) == b.shape().from(1), "cannot append {} to {}: their rows differ",
          b, a);
  return {a.dtype(), a.shape().with(0, checked_add(a.size(0), b.size(0)))};
}

Tensor appended(const Tensor& a, const Tensor& b, Device device) {
  const Device home = b.dtype() == DType::String ? Device::cpu() : device;
  if (a.size(0) == 0) return b.clone_to(home);
  Tensor longer = a.to(home).contiguous();
  longer.extend(b.size(0));
  copy(longer.slice(0, a.size(0), b.size(0)), b);
  return longer;
}

struct Append {
  static constexpr auto doc = "The rows of A, then those of B. An A with no rows takes B's dtype and shape.";

  static void describe(Schema& s) {
    s.effect().input("A").unmoved().of(AllTypes{}).input("B").unmoved().output("A").view();
  }
  static TensorType infer(const Tensor& a, const Tensor& b) { return appended_type(a, b); }
  static void run(const Target& target, const Tensor& a, const Tensor& b, Tensor& y) {
    y = appended(a, b, target.device);
  }
};

struct AtomicAppend {
  static constexpr auto doc =
      "Under the mutex, appends each B to its A: all of them, or none. The inputs are all the As, then all the Bs.";

  static void describe(Schema& s) {
    s.effect().input("mutex").locks().input("As_then_Bs").repeated().unmoved().of(AllTypes{});
    require(s.documenting() || s.input_count() % 2 == 1, "each A needs its B");
    (s.documenting() ? s.output("As").repeated() : s.output("As").repeated(s.input_count() / 2)).view().of(AllTypes{});
  }
  static std::vector<TensorType> infer(const Tensor&, Inputs tensors) {
    std::vector<TensorType> types;
    for (size_t i = 0, pairs = tensors.size() / 2; i < pairs; ++i)
      types.push_back(appended_type(*tensors[i], *tensors[pairs + i]));
    return types;
  }
  static void run(const Target& target, const Tensor&, Inputs tensors, Outputs results) {
    for (size_t i = 0; i < results.size(); ++i)
      results[i] = appended(*tensors[i], *tensors[results.size() + i], target.device);
  }
};

struct TTPad {
  static constexpr auto doc =
      "Adds rows of zeros to a matrix, up to a multiple of `scale`, and gives the rows that it had.";
  int64_t scale = 1;

  void describe(Schema& s) {
    s.takes(PlainTypes{}).input("X").output("Y").view().output("original_rows").on_host();
    s.attribute("scale", scale, "the number of rows becomes a multiple of this").required().at_least(1);
  }
  std::array<TensorType, 2> infer(const Tensor& x) const {
    require(x.rank() == 2, "the input must be a matrix");
    return {{{x.dtype(), {checked_mul(ceil_div(x.size(0), scale), scale), x.size(1)}}, {DType::Int64, {1}}}};
  }
  void run(Context& ctx, const Tensor& x, Tensor& y, Tensor& original_rows) const {
    y = x;
    y.extend_to(round_up(x.size(0), scale), 0);
    ctx.fill(ctx.writing(y).slice(0, x.size(0), y.size(0) - x.size(0)), 0);
    write_integers(original_rows, x.shape().first(1));
  }
  static void gradient(Gradient& g) { g.emit("TTPadGradient", {g.dy(0), g.y(1)}, {g.dx(0)}, {}); }
};

struct TTPadGradient {
  static constexpr auto doc = "The first `original_rows` rows of dY, or all if it has no more.";
  int64_t rows = 0;

  void describe(Schema& s) {
    s.input("dY").strided().output("dX").view();
    s.attribute("original_rows", rows, "the rows to keep").at_least(0).or_input();
    require(s.input_count() == 2 || s.has({"original_rows"}), "original_rows must be an attribute or an input");
  }
  TensorType infer(const Tensor& dy) const {
    return {dy.dtype(), dy.View::slice(0, 0, std::min(rows, dy.size(0))).shape()};
  }
  void run(const Tensor& dy, Tensor& dx) const { dx = dy.slice(0, 0, std::min(rows, dy.size(0))); }
};

}  // namespace

void register_appends(Registry& registry) {
  registry.add<Append>("Append");
  registry.add<AtomicAppend>("AtomicAppend");
  registry.add<TTPad>("TTPad");
  registry.add<TTPadGradient>("TTPadGradient");
}

}  // namespace doppio::ops
