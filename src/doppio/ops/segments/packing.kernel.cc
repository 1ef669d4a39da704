// Operators that move the rows of segments. Each finds the source of every row, and then picks them.
#include "doppio/ops/segments/lengths.h"
#ifndef __CUDACC__
#include "doppio/ops/index/gather.kernel.h"
#endif

namespace doppio::ops {
namespace packing {

struct PackedSource {
  int64_t* sources;
  bool* present;
  Offsets offsets;
  int64_t room;
  DOPPIO_HD void operator()(int64_t i) const {
    const int64_t source = offsets.starts[i / room] + i % room;
    sources[i] = source < offsets.starts[i / room + 1] ? source : -1;
    if (present != nullptr) present[i] = sources[i] >= 0;
  }
};

struct CapLength {
  int64_t* capped;
  IndexList lengths;
  int64_t room;
  bool may_cut;
  Fault* fault;
  DOPPIO_HD void operator()(int64_t i) const {
    if (lengths[i] < 0 || (lengths[i] > room && !may_cut)) fault->report(Fault::Length, lengths[i], room);
    capped[i] = std::min(lengths[i], int64_t{room});
  }
};

struct ReversedSource {
  int64_t* sources;
  const int64_t* lengths;
  int64_t batch;
  DOPPIO_HD void operator()(int64_t i) const {
    const int64_t step = i / batch, length = lengths[i % batch];
    sources[i] = step < length ? (length - 1 - step) * batch + i % batch : i;
  }
};

#ifndef __CUDACC__

View capped(Context& ctx, const View& lengths, int64_t room, bool may_cut) {
  const View result = ctx.scratch(lengths.shape(), DType::Int64);
  each(ctx, lengths.count(), CapLength{result.raw<int64_t>(), IndexList(lengths), room, may_cut, ctx.fault()});
  return result;
}

void pack(Context& ctx, const View& y, const View& data, const View& lengths, int64_t room, float padding,
          const View* present) {
  if (y.count() == 0 && present == nullptr) room = 0;  // empty rows may be padded to any length
  const View sources = ctx.scratch({lengths.count(), room}, DType::Int64);
  each(ctx, sources.count(),
       PackedSource{sources.raw<int64_t>(), data_or_null<bool>(present),
                    segments_of(ctx, lengths, data.size(0)).offsets(), room},
       8);
  if (y.dtype() != DType::String) ctx.fill(y, padding);
  pick_rows(ctx, y, data, sources);
}

/// The segments lie at the given starts, or else `room` apart.
Tensor join_segments(Context& ctx, const View& data, const Dims& row, const View& lengths, const int64_t* starts,
                     int64_t room) {
  const Segments segments = segments_of(ctx, lengths);
  const View sources = ctx.scratch({segments.items}, DType::Int64);
  number_items(ctx, sources, segments, {starts, room, true});
  Tensor y = fresh(ctx, {data.dtype(), Dims{segments.items} + row});
  pick_rows(ctx, y, data, sources);
  return y;
}

struct PackSegments {
  static constexpr auto doc =
      "The segments of the rows, padded to one length, on a new first axis; and which rows are real.";
  int64_t room = -1;
  bool pads_lowest = false;
  bool with_mask = false;

  void describe(Schema& s) {
    s.attribute("max_length", room, "that length, to which longer ones are cut; the longest if -1").at_least(-1);
    s.attribute("pad_minf", pads_lowest, "pad with -inf, and not with zeros");
    s.attribute("return_presence_mask", with_mask, "give the second output");
    s.not_inferable()
        .input("lengths")
        .of(Indices{})
        .input("data")
        .output("packed")
        .view()
        .output("present")
        .optional(!with_mask)
        .view();
  }
  void run(Context& ctx, const Tensor& lengths, const Tensor& data, Tensor& y, Tensor* present) const {
    const Dims grid{lengths.count(), room >= 0 ? room : std::min(largest_of(ctx, lengths, 0), data.size(0))};
    y = fresh(ctx, {data.dtype(), grid + data.shape().from(data.axis(0) + 1)});
    if (present != nullptr) *present = fresh(ctx, {DType::Bool, grid});
    pack(ctx, y, data, lengths, grid[1], pads_lowest ? -std::numeric_limits<float>::infinity() : 0, present);
  }
  void gradient(Gradient& g) const {
    require(room < 0, "it has no gradient with max_length");
    g.emit("UnpackSegments", {g.x(0), g.dy(0)}, {g.dx(1)}, {});
  }
};

struct UnpackSegments {
  static constexpr auto doc = "Undoes PackSegments.";
  int64_t room = -1;

  void describe(Schema& s) {
    s.not_inferable().input("lengths").of(Indices{}).input("packed").output("data").view();
    s.attribute("max_length", room, "the length to which they were cut, if they were").at_least(-1);
  }
  void run(Context& ctx, const Tensor& lengths, const Tensor& packed, Tensor& y) const {
    require(packed.size(0) == lengths.count() && (packed.size(1) == room || room < 0),
            "the data must have a row for each length, and max_length columns");
    y = join_segments(ctx, packed, packed.shape().from(2), capped(ctx, lengths, packed.size(1), room >= 0), nullptr,
                      packed.size(1));
  }
  static void gradient(Gradient& g) { g.emit("PackSegments", {g.x(0), g.dy(0)}, {g.dx(1)}); }
};

struct LengthsPad {
  static constexpr auto doc = "Pads each segment of the rows to one length.";
  int64_t room = 1;
  float padding = 0;

  void describe(Schema& s) {
    s.takes(PlainTypes{}).input("data").input("lengths").of(Indices{}).output("Y");
    s.attribute("target_length", room, "that length")
        .required()
        .at_least(1)
        .attribute("padding_value", padding, "the padding");
  }
  TensorType infer(const Tensor& data, const Tensor& lengths) const {
    return {data.dtype(), data.shape().with(data.axis(0), checked_mul(lengths.count(), room))};
  }
  void run(Context& ctx, const Tensor& data, const Tensor& lengths, Tensor& y) const {
    capped(ctx, lengths, room, false);
    pack(ctx, y, data, lengths, room, padding, nullptr);
  }
};

struct LengthsTile {
  static constexpr auto doc = "Repeats each row as many times as its length says.";

  static void describe(Schema& s) { s.not_inferable().input("data").input("lengths").of(Indices{}).output("Y").view(); }
  static void run(Context& ctx, const Tensor& data, const Tensor& lengths, Tensor& y) {
    require_shape(lengths, {data.size(0)}, "the lengths");
    const View sources = ids_of(ctx, segments_of(ctx, lengths));
    pick_rows(ctx, y = fresh(ctx, {data.dtype(), data.shape().with(0, sources.count())}), data, sources);
  }
  static void gradient(Gradient& g) { g.emit("LengthsSum", {g.dy(0), g.x(1)}, {g.dx(0)}, {}); }
};

struct LengthsGather {
  static constexpr auto doc = "Joins the segments that the indices name.";

  static void describe(Schema& s) {
    s.not_inferable().input("items").input("lengths").of(Indices{}).input("indices").of(Indices{}).output("Y").view();
  }
  static void run(Context& ctx, const Tensor& items, const Tensor& lengths, const Tensor& indices, Tensor& y) {
    const auto chosen = [&](const View& all) {
      const View some = ctx.scratch({indices.count()}, all.dtype());
      if (indices.count() > 0)
        ctx.launch(GatherKernel{as_shape(some, {1, indices.count(), 1}), as_shape(all, {1, lengths.count(), 1}),
                                as_shape(indices, {1, indices.count()}), false, ctx.fault()});
      return some;
    };
    const View starts = chosen(segments_of(ctx, lengths, items.size(0)).starts);
    y = join_segments(ctx, items, items.shape().from(1), chosen(lengths), starts.raw<int64_t>(), 0);
  }
};

struct ReversePackedSegs {
  static constexpr auto doc = "Reverses the first so many steps of each sequence of a (time, batch, ...) tensor.";

  static void describe(Schema& s) { s.input("data").input("lengths").of(Indices{}).output("Y"); }
  static TensorType infer(const Tensor& data, const Tensor& lengths) {
    require_shape(lengths, {data.size(1)}, "the lengths");
    return type_of(data);
  }
  static void run(Context& ctx, const Tensor& data, const Tensor& lengths, Tensor& y) {
    const View sources = ctx.scratch(data.shape().first(2), DType::Int64);
    each(ctx, sources.count(),
         ReversedSource{sources.raw<int64_t>(), capped(ctx, lengths, data.size(0), false).raw<int64_t>(), data.size(1)},
         8);
    pick_rows(ctx, y, data, sources);
  }
  static void gradient(Gradient& g) { g.emit("ReversePackedSegs", {g.dy(0), g.x(1)}, {g.dx(0)}); }
};

#endif

}  // namespace packing

using namespace packing;

#ifdef __CUDACC__
template void compile<PackedSource, CapLength, ReversedSource>();
#else
void register_packing(Registry& registry) {
  registry.add<PackSegments>("PackSegments");
  registry.add<UnpackSegments>("UnpackSegments");
  registry.add<LengthsPad>("LengthsPad");
  registry.add<LengthsTile>("LengthsTile");
  registry.add<LengthsGather>("LengthsGather");
  registry.add<ReversePackedSegs>("ReversePackedSegs");
}
#endif

}  // namespace doppio::ops
