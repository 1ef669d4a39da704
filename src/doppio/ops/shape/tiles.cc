#include "doppio/op/registry.h"
#include "doppio/ops/common.h"
#include "doppio/ops/reduce.h"

namespace doppio::ops {
namespace {

struct Tiling {
  int64_t tiles = 1;
  int64_t axis = 0;

  void describe_tiling(Schema& s, int64_t fewest) {
    s.attribute("tiles", tiles, "the number of copies").at_least(fewest).or_input();
    s.attribute("axis", axis, "the axis to repeat").or_input();
    require((s.has({"tiles"}) || s.input_count() > 1) && (s.has({"axis"}) || s.input_count() > 2),
            "tiles and axis must each be an attribute or an input");
  }
};

struct Tile : Tiling {
  static constexpr auto doc = "Repeats the input `tiles` times along `axis`.";

  void describe(Schema& s) { describe_tiling(s.input("X").strided().output("Y"), 0); }
  TensorType infer(const Tensor& x) const {
    return {x.dtype(), x.shape().with(x.axis(axis), checked_mul(x.size(axis), tiles))};
  }
  void run(Context& ctx, const Tensor& x, Tensor& y) const {
    const int a = x.axis(axis);
    if (y.count() > 0) ctx.copy(y.View::unflatten(a, {tiles, x.size(a)}), x.View::unsqueeze(a));  // broadcasts
  }
  static void gradient(Gradient& g) { g.emit("TileGradient", g.with_inputs({g.dy(0)}, 1), {g.dx(0)}); }
};

struct TileGradient : Tiling {
  static constexpr auto doc = "Sums the `tiles` repeats along `axis`.";

  void describe(Schema& s) { describe_tiling(s.takes(Numbers{}).input("dY").output("dX"), 1); }
  TensorType infer(const Tensor& dy) const {
    require(dy.size(axis) % tiles == 0, "size {} is not {} repeats", dy.size(axis), tiles);
    return {dy.dtype(), dy.shape().with(dy.axis(axis), dy.size(axis) / tiles)};
  }
  void run(Context& ctx, const Tensor& dy, Tensor& dx) const {
    const Dims matrix = matrix_shape(dx, dx.axis(axis));
    if (dx.count() > 0) sum_to(ctx, dx, as_shape(dy, {matrix[0], tiles, matrix[1]}), {matrix[0], 1, matrix[1]});
  }
  static void gradient(Gradient& g) { g.emit("Tile", g.with_inputs({g.dy(0)}, 1), {g.dx(0)}); }
};

}  // namespace

void register_tiles(Registry& registry) {
  registry.add<Tile>("Tile");
  registry.add<TileGradient>("TileGradient");
}

}  // namespace doppio::ops
