#include "doppio/ops/segments/lengths.h"

namespace doppio::ops {
namespace masks {

/// Marks what is set in the mask, and that no earlier mask took.
struct Claim {
  int32_t *marks, *unclaimed;
  const bool* mask;
  DOPPIO_HD void operator()(int64_t i) const {
    marks[i] = mask[i] ? unclaimed[i] : 0;
    unclaimed[i] -= marks[i];
  }
};

struct RankChosen {
  int64_t* sources;
  const int64_t* before;
  int64_t count, given;
  Fault* fault;
  DOPPIO_HD void operator()(int64_t i) const {
    sources[i] = before[i + 1] > before[i] ? before[i] : -1;
    if (i == 0 && before[count] != given) fault->report(Fault::MaskCount, before[count], given);
  }
};

enum class Mode : uint8_t { Sequence, Window, Upper, Lower, UpperDiagonal, LowerDiagonal };

struct MarkKept {
  uint8_t* kept;
  IndexList limits;
  Mode mode;
  int64_t columns, radius;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t i) const {
    const int64_t limit = mode > Mode::Window ? i : std::clamp(limits[i], -radius - 1, columns + radius);
    const bool before = mode == Mode::Sequence || mode == Mode::Upper || mode == Mode::UpperDiagonal;
    // The column that is the first after the limit.
    const int64_t edge = limit + (mode == Mode::Upper || mode == Mode::LowerDiagonal ? 1 : 0);
    const int64_t begin = mode == Mode::Window ? limit - radius : before ? 0 : edge;
    const int64_t end = mode == Mode::Window ? limit + radius + 1 : before ? edge : columns;
    uint8_t* const row = kept + i * columns;
    team.each(columns, [&](int64_t j) { row[j] = (j >= begin) & (j < end); });
  }
};

struct KeepOrFill {
  using Takes = Floats;
  template <class T>
  using Inputs = Types<uint8_t, T>;
  float fill;
  template <class T>
  DOPPIO_HD T operator()(uint8_t kept, T x) const {
    return kept != 0 ? x : fill;
  }
};

#ifndef __CUDACC__

/// Puts the rows of `values` at those of `y` that are marked with 1.
void spread(Context& ctx, const View& y, const View& marks, const View& values) {
  require(marks.count() > 0 || values.size(0) == 0, "there are values for an empty mask");
  const View sources = ctx.scratch(marks.shape(), DType::Int64);
  each(ctx, marks.count(),
       RankChosen{sources.raw<int64_t>(), offsets_of(ctx, marks).raw<int64_t>(), marks.count(), values.size(0),
                  ctx.fault()});
  pick_rows(ctx, y, values, sources);
}

struct BooleanMask {
  static constexpr auto doc = "The rows where the mask holds, and their int64 indices.";

  static void describe(Schema& s) {
    s.not_inferable()
        .input("data")
        .input("mask")
        .of(Types<bool>{})
        .output("Y")
        .view()
        .output("indices")
        .optional()
        .view();
  }
  static void run(Context& ctx, const Tensor& data, const Tensor& mask, Tensor& y, Tensor* indices) {
    require_shape(mask, {data.size(0)}, "the mask");
    const View sources = ids_of(ctx, segments_of(ctx, converted(ctx, mask, DType::Int32)));
    pick_rows(ctx, y = fresh(ctx, {data.dtype(), data.shape().with(0, sources.count())}), data, sources);
    if (indices != nullptr) ctx.copy(*indices = fresh(ctx, type_of(sources)), sources);
  }
  static void gradient(Gradient& g) { g.emit_gradient({g.x(1), g.dy(0)}, {g.dx(0)}); }
};

struct BooleanMaskGradient {
  static constexpr auto doc = kGradientDoc;

  static void describe(Schema& s) { s.takes(PlainTypes{}).input("mask").of(Types<bool>{}).input("dY").output("dX"); }
  static TensorType infer(const Tensor& mask, const Tensor& dy) {
    return {dy.dtype(), dy.shape().with(dy.axis(0), mask.count())};
  }
  static void run(Context& ctx, const Tensor& mask, const Tensor& dy, Tensor& dx) {
    ctx.fill(dx, 0);
    spread(ctx, dx, converted(ctx, mask, DType::Int32), dy);
  }
};

struct BooleanUnmask {
  static constexpr auto doc =
      "From masks, each followed by its values: for each position, the next value of the first mask that holds there.";

  static void describe(Schema& s) { s.input("masks_and_values").repeated().of(AllTypes{}).output("Y"); }
  static TensorType infer(Inputs pairs) {
    require(pairs.size() % 2 == 0, "each mask needs its values");
    for (size_t i = 0; i < pairs.size(); i += 2) {
      require(pairs[i]->dtype() == DType::Bool && pairs[i]->shape() == Dims{pairs[0]->count()},
              "the masks must be bool vectors of one length");
      require(pairs[i + 1]->dtype() == pairs[1]->dtype() && pairs[i + 1]->rank() == 1,
              "the values must be vectors of one dtype");
    }
    return {pairs[1]->dtype(), pairs[0]->shape()};
  }
  static void run(Context& ctx, Inputs pairs, Tensor& y) {
    int64_t given = 0;
    for (size_t i = 1; i < pairs.size(); i += 2) given += pairs[i]->count();
    require(given == y.count(), "there are {} values for {} positions", given, y.count());
    const View marks = ctx.scratch(y.shape(), DType::Int32);
    const View unclaimed = ctx.scratch(y.shape(), DType::Int32);
    ctx.fill(unclaimed, 1);
    for (size_t i = 0; i < pairs.size(); i += 2) {
      each(ctx, y.count(), Claim{marks.raw<int32_t>(), unclaimed.raw<int32_t>(), pairs[i]->raw<bool>()});
      spread(ctx, y, marks, *pairs[i + 1]);
    }
  }
};

struct SequenceMask {
  static constexpr auto doc =
      "Fills parts of the input as a matrix: each row past its length, or outside a window around its centre, or a "
      "triangle.";
  Mode mode = Mode::Sequence;
  int64_t axis = 1;
  int64_t radius = 10;
  std::optional<int64_t> batch;
  std::optional<int64_t> repeat_from;
  float fill = -std::numeric_limits<float>::infinity();
  bool is_gradient = false;

  void describe(Schema& s) {
    s.choice("mode", mode, {"sequence", "window", "upper", "lower", "upperdiag", "lowerdiag"}, "what to fill")
        .required();
    s.attribute("axis", axis, "the first of the axes that are the columns");
    s.attribute("radius", radius, "that of a window").at_least(0);
    s.attribute("batch", batch, "the last axis of a batch of matrices");
    s.attribute("repeat_from_axis", repeat_from, "the first of the axes along which the pattern repeats");
    s.attribute("fill_val", fill, "the value").attribute("grad", is_gradient, "fill with 0");
    s.takes(Floats{})
        .input("X")
        .input("lengths_or_centres")
        .optional(mode > Mode::Window || s.documenting())
        .of(Indices{})
        .output("Y")
        .in_place();
    radius = std::min<int64_t>(radius, INT64_MAX / 4);
  }
  /// (batch, rows, columns, repeats)
  Dims blocks(const View& x) const {
    const int first = batch ? x.axis(*batch) + 1 : 0;
    const int second = x.axis(axis);
    const int third = repeat_from ? x.axis(*repeat_from) : x.rank();
    require(first <= second && second < third, "batch, axis and repeat_from_axis must ascend");
    const Dims& shape = x.shape();
    return {shape.first(first).product(), shape.first(second).from(first).product(),
            shape.first(third).from(second).product(), shape.from(third).product()};
  }
  TensorType infer(const Tensor& x, const Tensor* limits) const {
    const int64_t rows = blocks(x)[1];
    require(mode > Mode::Window || limits->count() >= rows, "there must be a length or centre for each of {} rows",
            rows);
    return type_of(x);
  }
  void run(Context& ctx, const Tensor& x, const Tensor* limits, Tensor& y) const {
    const Dims shape = blocks(x);
    const View kept = ctx.scratch({shape[1], shape[2], 1}, DType::UInt8);
    each_row(ctx, kept.count() > 0 ? shape[1] : 0, shape[2],
             MarkKept{kept.raw<uint8_t>(), IndexList(limits != nullptr ? *limits : x), mode, shape[2], radius});
    map(ctx, KeepOrFill{is_gradient ? 0 : fill}, as_shape(y, shape), kept, as_shape(x, shape));
  }
  static void gradient(Gradient& g) {
    Arguments arguments = g.forward().arguments;
    arguments["grad"] = 1;
    g.emit("SequenceMask", g.with_inputs({g.dy(0)}, 1), {g.dx(0)}, arguments);
  }
};

#endif

}  // namespace masks

using namespace masks;

#ifdef __CUDACC__
template void compile<Claim, RankChosen, MarkKept, KeepOrFill>();
#else
void register_masks(Registry& registry) {
  registry.add<BooleanMask>("BooleanMask");
  registry.add<BooleanMaskGradient>("BooleanMaskGradient");
  registry.add<BooleanUnmask>("BooleanUnmask");
  registry.add<SequenceMask>("SequenceMask");
}
#endif

}  // namespace doppio::ops
