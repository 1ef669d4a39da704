// Operators that are a view and one copy.
#include "doppio/op/registry.h"
#include "doppio/ops/common.h"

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
  void gradient(Gradient& g) const {
    std::vector<int64_t> inverse(axes.size());
    for (size_t i = 0; i < axes.size(); ++i)
      inverse[wrap_axis(axes[i], static_cast<int>(axes.size()))] = static_cast<int64_t>(i);
    g.emit("Transpose", {g.dy(0)}, {g.dx(0)}, {{"axes", inverse}});
  }
};

struct NCHW2NHWC {
  static constexpr auto doc = "Moves the channels from axis 1 to the end.";
  static void describe(Schema&) {}
  static View view_of(const View& x) { return x.move_axis(1, -1); }
  static void gradient(Gradient& g) { g.emit("NHWC2NCHW", {g.dy(0)}, {g.dx(0)}); }
};

struct NHWC2NCHW {
  static constexpr auto doc = "Moves the channels from the end to axis 1.";
  static void describe(Schema&) {}
  static View view_of(const View& x) { return x.move_axis(-1, 1); }
  static void gradient(Gradient& g) { g.emit("NCHW2NHWC", {g.dy(0)}, {g.dx(0)}); }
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
  static void gradient(Gradient& g) { g.emit_gradient({g.dy(0)}, {g.dx(0)}); }
};

struct ChannelShuffleGradient {
  static constexpr auto doc = "Undoes ChannelShuffle.";
  ChannelShuffle shuffle;

  void describe(Schema& s) { shuffle.describe(s); }
  TensorType infer(const Tensor& x) const { return shuffle.infer(x); }
  void run(Context& ctx, const Tensor& x, Tensor& y) const {
    const View image = shuffle.order.channels_second<View>(x);
    if (x.count() > 0)
      shuffle_channels(ctx, shuffle.order.channels_second<View>(y), image, image.size(1) / shuffle.group);
  }
};

}  // namespace

void register_copies(Registry& registry) {
  registry.add<Rearranging<Transpose>>("Transpose");
  registry.add<Rearranging<NCHW2NHWC>>("NCHW2NHWC");
  registry.add<Rearranging<NHWC2NCHW>>("NHWC2NCHW");
  registry.add<ChannelShuffle>("ChannelShuffle");
  registry.add<ChannelShuffleGradient>("ChannelShuffleGradient");
}

}  // namespace doppio::ops
