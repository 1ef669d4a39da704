// Operators whose output has the values of their input.
#include "doppio/ops/common.h"
#include "doppio/ops/families.h"
#include "doppio/tensor/copy.h"

namespace doppio::ops {
namespace {

struct Identity {
  static void describe(Schema& s) { s.input("X").strided().output("Y").view(); }
  static TensorType infer(const Tensor& x) { return TensorType::like(x); }
  static void run(const Tensor& x, Tensor& y) { y = x; }
};

struct StopGradient : Identity {
  static constexpr auto doc = "The input. No gradient flows back through it.";
  static void gradient(Gradient&) {}
};

struct EnsureDense : Identity {
  static constexpr auto doc = "The input, whose gradient is dense even if the output's is sparse.";
  static TensorType infer(const Tensor& x) {
    require(x.rank() >= 1, "the input needs at least one axis");
    return TensorType::like(x);
  }
  static void gradient(Gradient& g) { g.pass(0, g.dy(0)); }
};

struct AliasWithName : Identity {
  static constexpr auto doc = "The input. Exporters use it to name a value.";
  std::string name;
  bool is_backward = false;

  void describe(Schema& s) {
    Identity::describe(s);
    s.attribute("name", name, "not needed").attribute("is_backward", is_backward, "not needed");
  }
};

struct Copy {
  static constexpr auto doc = "A copy of the input.";

  static void describe(Schema& s) { s.input("X").strided().output("Y"); }
  static TensorType infer(const Tensor& x) { return TensorType::like(x); }
  static void run(Context& ctx, const Tensor& x, Tensor& y) { ctx.copy(y, x); }
  static void gradient(Gradient& g) { g.pass(0, g.dy(0)); }
};

template <bool ToHost>
struct CopyAcross {
  static constexpr auto doc =
      ToHost ? "A copy of the input, on the host." : "A copy of the input, on the operator's device.";

  static void describe(Schema& s) {
    s.input("X").unmoved().output("Y");
    if (ToHost) s.on_host();
  }
  static TensorType infer(const Tensor& x) { return {x.dtype(), x.shape()}; }
  static void run(const Tensor& x, Tensor& y) { copy(y, x); }
  static void gradient(Gradient& g) {
    g.emit(ToHost ? "CopyFromCPUInput" : "EnsureCPUOutput", {g.dy(0)}, {g.dx(0)}, {});
  }
};

struct Cast {
  static constexpr auto doc =
      "Converts the elements, as every copy does. Numbers become strings with up to six significant digits, on the "
      "host.";
  DTypeAttribute to;
  DTypeAttribute from;

  void describe(Schema& s) {
    s.attribute("to", to, "the output's dtype, unless `like` is given");
    s.attribute("from_type", from, "not needed");
    s.takes(PlainTypes{})
        .input("X")
        .strided()
        .input("like")
        .optional()
        .shape_only()
        .of(PlainTypes{})
        .output("Y")
        .of(DTypeSet(to.value));
    s.host_only(to.value == DType::String);
  }
  TensorType infer(const Tensor& x, const Tensor* like) const {
    if (like == nullptr && to.value == DType::String) return {to.value, x.shape()};
    return {like != nullptr ? like->dtype() : to.value, x.shape(), TensorType::like(x).order};
  }
  static void run(Context& ctx, const Tensor& x, Tensor& y) {
    if (y.dtype() != DType::String) return ctx.copy(y, x);
    auto* out = y.raw<std::string>();
    if (is_floating(x.dtype())) {
      std::ranges::transform(x.to_vector<double>(), out, [](double value) { return text("{:g}", value); });
    } else {
      std::ranges::transform(x.to_vector<int64_t>(), out, [](int64_t value) { return std::to_string(value); });
    }
  }
  void gradient(Gradient& g) const {
    if (is_floating(to.value)) g.emit("Cast", {g.dy(0), g.x(0)}, {g.dx(0)}, {});
  }
};

}  // namespace

void register_identities(Registry& registry) {
  registry.add<StopGradient>("StopGradient");
  registry.add<EnsureDense>("EnsureDense");
  registry.add<AliasWithName>("AliasWithName");
  registry.add<Copy>("Copy");
  registry.add<Cast>("Cast");
  for (const char* name : {"CopyCPUToGPU", "CopyFromCPUInput"}) registry.add<CopyAcross<false>>(name);
  for (const char* name : {"CopyGPUToCPU", "EnsureCPUOutput"}) registry.add<CopyAcross<true>>(name);
}

}  // namespace doppio::ops
