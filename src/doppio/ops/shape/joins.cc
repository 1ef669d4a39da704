#include <array>

#include "doppio/op/registry.h"
#include "doppio/ops/common.h"

namespace doppio::ops {
namespace {

struct JoinAxis {
  std::optional<int64_t> given;
  ImageOrder order;
  bool add_axis = false;

  void describe_axis(Schema& s, std::string_view add_axis_doc) {
    s.attribute("axis", given, "the axis; if absent, the channels of a 4-axis image in `order`");
    if (given || s.documenting()) s.attribute("add_axis", add_axis, add_axis_doc);
    order.describe(s);
  }
  int axis_in(int rank) const { return wrap_axis(given.value_or(order.channels_last() ? 3 : 1), rank); }
  /// Where the part of that shape lies in the whole, if it starts at `start`, which is moved past it.
  View next_window(const View& whole, const Dims& part, int64_t& start) const {
    const int axis = axis_in(whole.rank());
    const int64_t first = std::exchange(start, start + (add_axis ? 1 : part[axis]));
    return add_axis ? whole.select(axis, first) : whole.slice(axis, first, part[axis]);
  }
  std::vector<View> windows(const View& whole, std::span<const Dims> parts) const {
    std::vector<View> found;
    for (int64_t start = 0; const Dims& part : parts) found.push_back(next_window(whole, part, start));
    return found;
  }
};

struct Concat : JoinAxis {
  static constexpr auto doc =
      "Joins tensors along an axis. `split_info` gives their sizes on it, as int32 on the host.";

  void describe(Schema& s) {
    s.input("parts").repeated().part().output("Y").strided().output("split_info").optional().on_host();
    describe_axis(s, "with axis, stack the inputs along a new one");
  }
  int axis_for(const View& part) const { return axis_in(part.rank() + (add_axis ? 1 : 0)); }
  View piece(const View& part, int axis) const { return add_axis ? part.unsqueeze(axis) : part; }

  std::array<TensorType, 2> infer(Inputs parts) const {
    const int axis = axis_for(*parts[0]);
    const View first = piece(*parts[0], axis);
    int64_t total = 0;
    for (const Tensor* part : parts) {
      require(
          part->rank() == parts[0]->rank() && piece(*part, axis).shape().with(axis, 0) == first.shape().with(axis, 0),
          "{} and {} do not join on axis {}", *parts[0], *part, axis);
      total = checked_add(total, piece(*part, axis).size(axis));
    }
    return {TensorType::like(first, first.shape().with(axis, total)), {DType::Int32, {std::ssize(parts)}}};
  }

  void run(Context& ctx, Inputs parts, Tensor& y, Tensor* split_info) const {
    for (int64_t start = 0; const Tensor* part : parts) ctx.copy(next_window(y, part->shape(), start), *part);
    if (split_info == nullptr) return;
    const int axis = axis_for(*parts[0]);
    std::vector<int64_t> sizes;
    for (const Tensor* part : parts) sizes.push_back(piece(*part, axis).size(axis));
    write_integers(*split_info, sizes);
  }

  static void gradient(Gradient& g) {
    const std::string sizes = g.output_count() > 1 ? g.y(1) : g.temporary();
    if (g.output_count() == 1) g.emit("Concat", g.with_inputs({}, 0), {g.temporary(), sizes});
    g.emit("Split", {g.dy(0), sizes}, g.all_dx());
  }
};

struct Interleave : Concat {
  static constexpr auto doc = "Concat, then ChannelShuffle with a group for each part.";
  int64_t shuffled_axis = 1;

  void describe(Schema& s) {
    Concat::describe(s);
    s.attribute("shuffled_axis", shuffled_axis, "that of the channels");
  }
  TensorType infer(Inputs parts) const {
    const TensorType type = Concat::infer(parts)[0];
    require(type.shape.size() >= 2 && type.at(nullptr).size(shuffled_axis) % std::ssize(parts) == 0,
            "the channels of {} do not split into {} groups", type.shape, parts.size());
    return type;
  }
  std::vector<View> windows(const View& whole, std::span<const Dims> parts) const {
    const int axis = whole.axis(shuffled_axis);
    if (add_axis || axis != axis_in(whole.rank()) || whole.count() == 0 ||
        std::ranges::count(parts, parts[0]) < std::ssize(parts))
      return {};
    std::vector<View> found(parts.size());
    for (int64_t i = 0; i < std::ssize(parts); ++i) found[i] = whole.slice(axis, i, parts[i][axis], std::ssize(parts));
    return found;
  }
  void run(Context& ctx, Inputs parts, Tensor& y) const {
    std::vector<Dims> shapes(parts.size());
    std::ranges::transform(parts, shapes.begin(), &View::shape);
    if (const std::vector<View> places = windows(y, shapes); !places.empty()) {
      for (size_t i = 0; i < parts.size(); ++i) ctx.copy(places[i], *parts[i]);
      return;
    }
    Tensor joined = ctx.scratch(y.shape(), y.dtype());
    Concat::run(ctx, parts, joined, nullptr);
    shuffle_channels(ctx, y.View::move_axis(shuffled_axis, 1), joined.move_axis(shuffled_axis, 1), std::ssize(parts));
  }
};

struct Split : JoinAxis {
  static constexpr auto doc = "Cuts a tensor along an axis, into one part per output.";
  std::vector<int64_t> split;
  int64_t count = 1;

  void describe(Schema& s) {
    s.input("X").strided();
    s.attribute("split", split, "the sizes of the parts; equal if absent").at_least(0).or_input();
    describe_axis(s, "with axis, give each index its own output, without the axis");
    count = s.output_count() > 0 ? static_cast<int64_t>(s.output_count()) : std::max<int64_t>(std::ssize(split), 1);
    s.documenting() ? s.output("parts").repeated() : s.output("parts").repeated(count);
    s.part();
  }

  std::vector<TensorType> infer(const Tensor& x) const {
    const int axis = axis_in(x.rank());
    require(split.empty() || std::ssize(split) == count, "there are {} sizes for {} outputs", split.size(), count);
    std::vector<TensorType> types;
    int64_t total = 0;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t size = add_axis ? 1 : split.empty() ? x.size(axis) / count : split[i];
      total = checked_add(total, size);
      types.push_back(add_axis ? TensorType{x.dtype(), x.shape().first(axis) + x.shape().from(axis + 1)}
                               : TensorType::like(x, x.shape().with(axis, size)));
    }
    require(total == x.size(axis), "the {} parts cover {} of the {} indices on axis {}", count, total, x.size(axis),
            axis);
    return types;
  }

  void run(Context& ctx, const Tensor& x, Outputs parts) const {
    for (int64_t start = 0; const View& part : parts) ctx.copy(part, next_window(x, part.shape(), start));
  }

  static void gradient(Gradient& g) {
    Gradient::Names parts;
    for (size_t i = 0; i < g.output_count(); ++i) parts.push_back(g.dy(i));
    g.emit("Concat", parts, {g.dx(0)});
  }
};

struct SplitByLengths : JoinAxis {
  static constexpr auto doc = "Split, where each part is as long as its equal share of the lengths.";
  bool scaled = false;
  int64_t count = 1;

  void describe(Schema& s) {
    count = std::max<int64_t>(static_cast<int64_t>(s.output_count()), 1);
    outputs_for(s.input("X").strided().input("lengths").on_host().of(Indices{}), "parts", count);
    s.attribute("axis", given, "the axis; if absent, the channels of a 4-axis image in `order`");
    order.describe(s.attribute("use_scaling_lengths", scaled, "multiply the lengths, so that they cover the axis"));
  }
  Split split_for(const Tensor& x, const Tensor& lengths) const {
    require(lengths.count() % count == 0, "{} lengths do not share out among {} outputs", lengths.count(), count);
    Split cut{*this, std::vector<int64_t>(count), count};
    int64_t total = 0;
    for (int64_t i = 0; const int64_t length : lengths.to_vector<int64_t>()) {
      require(length >= 0, "length {} is negative", length);
      total = checked_add(total, length);
      cut.split[i++ / (lengths.count() / count)] += length;
    }
    for (int64_t& size : cut.split) size *= scaled && total > 0 ? x.size(axis_in(x.rank())) / total : 1;
    return cut;
  }
  std::vector<TensorType> infer(const Tensor& x, const Tensor& lengths) const { return split_for(x, lengths).infer(x); }
  void run(Context& ctx, const Tensor& x, const Tensor& lengths, Outputs parts) const {
    split_for(x, lengths).run(ctx, x, parts);
  }
  static void gradient(Gradient& g) { Split::gradient(g); }
};

}  // namespace

void register_joins(Registry& registry) {
  registry.add<Concat>("Concat");
  registry.add<Split>("Split");
  registry.add_internal<Interleave>("Interleave");
  registry.add<Concat>("DepthConcat");
  registry.add<Split>("DepthSplit");
  registry.add<SplitByLengths>("SplitByLengths");
}

}  // namespace doppio::ops
