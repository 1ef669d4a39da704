// Operators whose output has the values of their input.
#include "doppio/op/registry.h"
#include "doppio/ops/common.h"
#include "doppio/ops/elementwise/arithmetic.h"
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
      "Converts the elements, as every copy does. Numbers become strings with six decimals if they are floats, on the "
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
      std::ranges::transform(x.to_vector<double>(), out, [](double value) { return text("{:f}", value); });
    } else {
      std::ranges::transform(x.to_vector<int64_t>(), out, [](int64_t value) { return std::to_string(value); });
    }
  }
  void gradient(Gradient& g) const {
    if (is_floating(to.value)) g.emit("Cast", {g.dy(0), g.x(0)}, {g.dx(0)}, {});
  }
};

struct Alias : Identity {
  static constexpr auto doc = "The input, without a copy. A later change to either blob does not reach the other.";
  static void gradient(Gradient& g) { g.pass(0, g.dy(0)); }
};

struct CopyOnDeviceLike {
  static constexpr auto doc = "A copy of X, on the device that `like` is on.";

  static void describe(Schema& s) {
    s.not_inferable().input("X").unmoved().input("like").object().output("Y").object();
  }
  static void run(Context& ctx, const Tensor& x) {
    ctx.output_blob(0) = x.clone_to(ctx.input_blob(1).tensor().device());
  }
  static void gradient(Gradient& g) { g.emit("CopyOnDeviceLike", {g.dy(0), g.x(0)}, {g.dx(0)}); }
};

struct ZeroGradient {
  static constexpr auto doc = "Does nothing. It marks a blob whose gradient is zero.";

  static void describe(Schema& s) { s.input("X").object(); }
  static void run() {}
};

struct Free {
  static constexpr auto doc = "Empties blobs, and so lets their memory go.";
  size_t count = 0;

  void describe(Schema& s) {
    outputs_for(s.effect().not_inferable().input("blobs").repeated().object(), "blobs", count = s.input_count())
        .object();
  }
  void run(Context& ctx) const {
    for (size_t i = 0; i < count; ++i) ctx.output_blob(i).clear();
  }
};

template <bool ToHalf>
struct HalfConversion {
  static constexpr auto doc = ToHalf ? "From float32 to float16." : "From float16 to float32.";
  static constexpr DType kFrom = ToHalf ? DType::Float32 : DType::Float16,
                         kTo = ToHalf ? DType::Float16 : DType::Float32;
  bool clips = false;

  void describe(Schema& s) {
    s.takes(DTypeSet(kFrom)).input("X").strided().output("Y").of(DTypeSet(kTo));
    if (ToHalf) s.attribute("clip", clips, "give the largest finite value, and not an infinity");
  }
  static TensorType infer(const Tensor& x) { return {kTo, x.shape(), TensorType::like(x).order}; }
  void run(Context& ctx, const Tensor& x, Tensor& y) const { clips ? clip_to_half(ctx, y, x) : ctx.copy(y, x); }
  static void gradient(Gradient& g) { g.emit(ToHalf ? "HalfToFloat" : "FloatToHalf", {g.dy(0)}, {g.dx(0)}, {}); }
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
  registry.add<Alias>("Alias");
  registry.add<CopyOnDeviceLike>("CopyOnDeviceLike");
  registry.add<ZeroGradient>("ZeroGradient");
  registry.add<Free>("Free");
  registry.add<HalfConversion<true>>("FloatToHalf");
  registry.add<HalfConversion<false>>("HalfToFloat");
}

}  // namespace doppio::ops
