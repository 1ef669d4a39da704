#include "doppio/ops/common.h"
#include "doppio/ops/families.h"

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
  static void run(Context& ctx, const Tensor& x, Tensor& y) { ctx.copy(y, x); }
};

}  // namespace

void register_conversion(Registry& registry) { registry.add_internal<Convert>("Convert"); }

}  // namespace doppio::ops
