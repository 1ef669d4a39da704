// Operators that are a view and one copy.
#include "doppio/ops/common.h"
#include "doppio/ops/families.h"

namespace doppio::ops {
namespace {

/// An operator whose output is a contiguous copy of `Op::view_of` its input.
template <class Op>
struct Rearranging : Op {
  void describe(Schema& s) { Op::describe(s.input("X").strided().output("Y").strided()); }
  TensorType infer(const Tensor& x) const { return {x.dtype(), this->view_of(x).shape()}; }
  void run(Context& ctx, const Tensor& x, Tensor& y) const { ctx.copy(y, this->view_of(x)); }
};

struct Transpose {
  static constexpr auto doc = "Permutes the axes.";
  std::vector<int64_t> axes;

  void describe(Schema& s) {
    s.attribute("axes", axes, "the input's axis for each of the output's; reversed if absent");
  }
  View view_of(const View& x) const {
    Dims reversed = Dims::iota(x.rank());
    std::ranges::reverse(reversed);
    return x.permute(axes.empty() ? reversed : Dims(axes));
  }
};

struct NCHW2NHWC {
  static constexpr auto doc = "Moves the channels from axis 1 to the end.";
  static void describe(Schema&) {}
  static View view_of(const View& x) { return x.move_axis(1, -1); }
};

struct NHWC2NCHW {
  static constexpr auto doc = "Moves the channels from the end to axis 1.";
  static void describe(Schema&) {}
  static View view_of(const View& x) { return x.move_axis(-1, 1); }
};

struct ChannelShuffle {
  static constexpr auto doc = "Interleaves groups of channels: channel k of group g becomes channel k * group + g.";
  ImageOrder order;
  int64_t group = 1;

  void describe(Schema& s) {
    s.input("X").strided().output("Y").strided();
    s.attribute("group", group, "the number of groups").at_least(1);
    order.describe(s);
  }
  TensorType infer(const Tensor& x) const {
    const int64_t channels = order.channels_second<View>(x).size(1);
    require(channels % group == 0, "{} channels do not split into {} groups", channels, group);
    return TensorType::like(x);
  }
  void run(Context& ctx, const Tensor& x, Tensor& y) const {
    shuffle_channels(ctx, order.channels_second<View>(y), order.channels_second<View>(x), group);
  }
};

}  // namespace

void register_copies(Registry& registry) {
  registry.add<Rearranging<Transpose>>("Transpose");
  registry.add<Rearranging<NCHW2NHWC>>("NCHW2NHWC");
  registry.add<Rearranging<NHWC2NCHW>>("NHWC2NCHW");
  registry.add<ChannelShuffle>("ChannelShuffle");
}

}  // namespace doppio::ops
