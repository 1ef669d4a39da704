#include "doppio/op/registry.h"
#include "doppio/ops/common.h"
#include "doppio/ops/fused/convert.kernel.h"

namespace doppio::ops {
namespace {

struct Convert {
  static constexpr auto doc = "The same values in another float type or layout, at the edge of a model's layers.";
  enum class Layout : uint8_t { Same, ChannelsLast, Contiguous };
  std::optional<DTypeAttribute> to;
  Layout layout = Layout::Same;

  void describe(Schema& s) {
    s.attribute("to", to, "the dtype, if it changes");
    s.choice("layout", layout, {"same", "channels_last", "contiguous"}, "the order of the axes in memory");
    s.takes(dnn::ProductTypes{}).input("X").strided().output("Y").strided();
  }
  TensorType infer(const Tensor& x) const {
    TensorType type = layout == Layout::Same ? TensorType::like(x) : TensorType{x.dtype(), x.shape()};
    if (layout == Layout::ChannelsLast && x.rank() > 2) type.order = dnn::channels_last(x.rank());
    if (to) type.dtype = to->value;
    return type;
  }
  void run(Context& ctx, const Tensor& x, Tensor& y) const {
    const bool few_planes = layout == Layout::ChannelsLast && x.rank() > 2 &&
                            x.size(1) <= InterleavePlanes::kMostChannels && x.is_contiguous() && x.count() > 0 &&
                            y.extent().second - y.raw() < INT32_MAX && dnn::Pixels::of(y);
    const bool narrows = x.dtype() == DType::Float32 || x.dtype() == y.dtype();
    few_planes && narrows && x.device().is_gpu() ? ctx.launch(InterleavePlanes{y, x}) : ctx.copy(y, x);
  }
};

}  // namespace

void register_conversion(Registry& registry) { registry.add_internal<Convert>("Convert"); }

}  // namespace doppio::ops
