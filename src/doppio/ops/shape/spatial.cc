// Operators that move or cut the pixels of NCHW images.
#include "doppio/op/registry.h"
#include "doppio/ops/common.h"
#include "doppio/ops/nn/sides.h"

namespace doppio::ops {
namespace {

template <bool ToBatch>
struct Blocks {
  static constexpr auto doc = ToBatch ? "Pads each image, and makes an image of the pixels at each place in its blocks."
                                      : "Undoes SpaceToBatch.";
  Sides pads;
  int64_t block = 2;

  void describe(Schema& s) {
    ImageOrder order;
    order.describe(s.takes(PlainTypes{}).input("X").strided().output("Y"));
    pads.describe(s);
    s.attribute("block_size", block, "the side of a block").at_least(1);
    require(!order.channels_last() && std::min({pads.top, pads.left, pads.bottom, pads.right}) >= 0,
            "it takes NCHW, and no negative padding");
  }
  TensorType infer(const Tensor& x) const {
    const int64_t places = checked_mul(block, block);
    const Dims size = pads.resized(x, ToBatch ? 1 : 0);
    require(ToBatch ? size[0] % block == 0 && size[1] % block == 0 : x.size(0) % places == 0,
            "the input does not split into blocks of {}", block);
    if (ToBatch) return {x.dtype(), {checked_mul(x.size(0), places), x.size(1), size[0] / block, size[1] / block}};
    const Dims whole{x.size(0) / places, x.size(1), checked_mul(size[0], block), checked_mul(size[1], block)};
    return {x.dtype(), whole.first(2) + pads.resized(View(nullptr, x.dtype(), whole), -1)};
  }
  void run(Context& ctx, const Tensor& x, Tensor& y) const {
    const View& space = ToBatch ? x : y;
    const View& batch = ToBatch ? y : x;
    const View padded = ctx.scratch(space.shape().first(2) + pads.resized(space, 1), x.dtype());
    const View inside = padded.slice(2, pads.top, space.size(2)).slice(3, pads.left, space.size(3));
    const View blocks =
        padded.unflatten(3, {batch.size(3), block}).unflatten(2, {batch.size(2), block}).permute({3, 5, 0, 1, 2, 4});
    const View images = batch.unflatten(0, {block, block, space.size(0)});
    if (ToBatch) ctx.fill(padded, 0);
    ctx.copy(ToBatch ? inside : blocks, ToBatch ? space : images);
    ctx.copy(ToBatch ? images : space, ToBatch ? blocks : inside);
  }
  static void gradient(Gradient& g) { g.emit(ToBatch ? "BatchToSpace" : "SpaceToBatch", {g.dy(0)}, {g.dx(0)}); }
};

View corner_like(const View& image, const View& like) {
  require(image.rank() >= 3 && like.rank() >= 3 && image.size(0) == like.size(0) &&
              (like.rank() == 3 || (like.rank() == image.rank() && like.size(1) == image.size(1))) &&
              image.size(-2) >= like.size(-2) && image.size(-1) >= like.size(-1),
          "B must have A's batch, A's channels or no such axis, and no more rows or columns");
  return image.slice(-2, 0, like.size(-2)).slice(-1, 0, like.size(-1));
}

struct SpatialNarrowAs {
  static constexpr auto doc = "The top left of A, with the height and width of B.";

  static void describe(Schema& s) {
    s.input("A").strided().input("B").shape_only().of(AllTypes{}).output("Y").strided();
  }
  static TensorType infer(const Tensor& a, const Tensor& b) { return TensorType::like(a, corner_like(a, b).shape()); }
  static void run(Context& ctx, const Tensor& a, const Tensor& b, Tensor& y) { ctx.copy(y, corner_like(a, b)); }
  static void gradient(Gradient& g) { g.emit_gradient({g.x(0), g.x(1), g.dy(0)}, {g.dx(0)}); }
};

struct SpatialNarrowAsGradient {
  static constexpr auto doc = kGradientDoc;

  static void describe(Schema& s) {
    s.takes(PlainTypes{})
        .input("A")
        .shape_only()
        .input("B")
        .shape_only()
        .of(AllTypes{})
        .input("dY")
        .strided()
        .output("dA");
  }
  static TensorType infer(const Tensor& a, const Tensor& b, const Tensor& dy) {
    require_shape(dy, corner_like(a, b).shape(), "dY");
    return type_of(a);
  }
  static void run(Context& ctx, const Tensor&, const Tensor& b, const Tensor& dy, Tensor& da) {
    ctx.fill(da, 0);
    ctx.copy(corner_like(da, b), dy);
  }
};

}  // namespace

void register_spatial(Registry& registry) {
  registry.add<Blocks<true>>("SpaceToBatch");
  registry.add<Blocks<false>>("BatchToSpace");
  registry.add<SpatialNarrowAs>("SpatialNarrowAs");
  registry.add<SpatialNarrowAsGradient>("SpatialNarrowAsGradient");
}

}  // namespace doppio::ops
