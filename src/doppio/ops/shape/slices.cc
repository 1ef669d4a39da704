#include "doppio/base/integers.h"
#include "doppio/op/registry.h"
#include "doppio/ops/common.h"
#include "doppio/ops/shape/embed.kernel.h"

namespace doppio::ops {
namespace {

struct Slicing {
  std::vector<int64_t> starts;
  std::vector<int64_t> ends;

  void describe_bounds(Schema& s, bool as_inputs) {
    s.attribute("starts", starts, "the first index on each leading axis; a negative i means size + 1 + i");
    if (as_inputs) s.or_input();
    s.attribute("ends", ends, "the index after the last, counted the same way, so that -1 is the end");
    if (as_inputs) s.or_input();
  }

  std::pair<int64_t, int64_t> range(const View& x, int axis) const {
    const int64_t size = x.shape()[axis];
    if (axis >= std::ssize(starts) || size == 0) return {0, size};
    const auto place = [&](int64_t index) { return std::min(index < 0 ? size + 1 + index : index, size); };
    const int64_t start = place(starts[axis]);
    const int64_t end = place(ends[axis]);
    require(start >= 0 && end >= start, "{} to {} is no range of axis {}, of size {}", starts[axis], ends[axis], axis,
            size);
    return {start, end};
  }

  View part_of(View x) const {
    require(starts.size() == ends.size() && std::ssize(starts) <= x.rank(),
            "there are {} starts and {} ends for rank {}", starts.size(), ends.size(), x.rank());
    for (int axis = 0; axis < std::ssize(starts); ++axis) {
      const auto [start, end] = range(x, axis);
      x = x.slice(axis, start, end - start);
    }
    return x;
  }
};

struct Slice : Slicing {
  static constexpr auto doc = "A range of each leading axis. Indices past the end stop at it.";

  void describe(Schema& s) {
    describe_bounds(s.input("X").strided().output("Y").strided(), true);
    require(s.input_count() != 2, "give both starts and ends as inputs, or neither");
    require(s.input_count() == 3 || s.has({"starts", "ends"}), "give starts and ends, as attributes or as inputs");
  }
  TensorType infer(const Tensor& x) const { return {x.dtype(), part_of(x).shape()}; }
  void run(Context& ctx, const Tensor& x, Tensor& y) const { ctx.copy(y, part_of(x)); }
  static void gradient(Gradient& g) {
    Gradient::Names inputs = g.with_inputs({}, 0);
    inputs.push_back(g.dy(0));
    g.emit("SliceGradient", inputs, {g.dx(0)});
  }
};

struct SliceGradient : Slicing {
  static constexpr auto doc = "Zeros like X, with dY in the slice.";

  void describe(Schema& s) {
    require(s.input_count() != 3, "give both starts and ends as inputs, or neither");
    describe_bounds(s.takes(PlainTypes{}).input("X").shape_only().output("dX"), s.input_count() != 2);
    s.input("dY");
  }
  TensorType infer(Inputs inputs) const {
    const Dims sliced = part_of(*inputs[0]).shape();
    require(inputs.back()->shape() == sliced, "dY must have the shape of the slice, {}", sliced);
    return {inputs[0]->dtype(), inputs[0]->shape()};
  }

  void run(Context& ctx, Inputs inputs, Tensor& dx) const {
    const View& dy = *inputs.back();
    if (dy.count() == 0) return ctx.fill(dx, 0);
    // Short rows are written whole. Zeros and values in two passes would each touch every cache line.
    constexpr int64_t kLongRow = 64 * kKiB;
    int cut = 0;
    while (cut < dx.rank() && dy.shape()[cut] == dx.shape()[cut]) ++cut;
    if (cut < dx.rank() && dy.shape().from(cut + 1) == dx.shape().from(cut + 1) &&
        matrix_shape(dx, cut)[1] * item_size(dx.dtype()) < kLongRow) {
      return ctx.launch(EmbedColumns{as_shape(dx, matrix_shape(dx, cut)), as_shape(dy, matrix_shape(dy, cut)),
                                     range(dx, cut).first * dx.strides()[cut]});
    }
    View inside = dx;
    for (int axis = cut; axis < dx.rank(); ++axis) {
      const auto [start, end] = range(dx, axis);
      ctx.fill(inside.slice(axis, 0, start), 0);
      ctx.fill(inside.slice(axis, end, dx.shape()[axis] - end), 0);
      inside = inside.slice(axis, start, end - start);
    }
    ctx.copy(inside, dy);
  }
};

}  // namespace

void register_slices(Registry& registry) {
  registry.add<Slice>("Slice");
  registry.add<SliceGradient>("SliceGradient");
}

}  // namespace doppio::ops
