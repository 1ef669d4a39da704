#include <array>

#include "doppio/op/registry.h"
#include "doppio/ops/common.h"
#include "doppio/ops/reduce.h"
#include "doppio/ops/sequence/padding.kernel.h"

namespace doppio::ops {
namespace {

View as_rows(const View& tensor) { return as_shape(tensor, matrix_shape(tensor, 1)); }

struct Padding {
  int64_t before = 1;
  int64_t after = -1;

  Schema& describe_padding(Schema& s) {
    s.attribute("padding_width", before, "the rows before each segment").at_least(0);
    s.attribute("end_padding_width", after, "the rows after each; if negative, as many as before");
    if (after < 0) after = before;
    require(checked_add(before, after) <= INT32_MAX, "the padding is too wide");
    return s.input("data").input("lengths").optional().of(Indices{});
  }

  /// The types of the data and its lengths, with the padding added (1) or removed (-1).
  std::array<TensorType, 2> repadded(const View& data, const View* lengths, int64_t sign) const {
    require(data.rank() >= 1 && (lengths == nullptr || lengths->rank() == 1),
            "the data needs rows, and the lengths must be a vector");
    const int64_t count = lengths != nullptr ? lengths->count() : 1;
    const int64_t rows = checked_add(data.size(0), sign * checked_mul(count, before + after));
    require(count > 0 || data.size(0) == 0, "there are {} rows, but no lengths", data.size(0));
    require(rows >= 0, "{} rows cannot hold the padding of {} segments", data.size(0), count);
    const DType dtype = lengths != nullptr ? lengths->dtype() : rows > INT32_MAX ? DType::Int64 : DType::Int32;
    return {{{data.dtype(), data.shape().with(0, rows)}, {dtype, {count}}}};
  }

  PaddedSegments segments_of(Context& ctx, const View& data, const View* lengths, bool is_padded) const {
    const View given = lengths != nullptr ? *lengths : ctx.scratch({1}, DType::Int64);
    if (lengths == nullptr) ctx.fill(given, data.size(0));
    const PaddedSegments segments{
        given, ctx.scratch({given.count() + 1}, DType::Int64), data.size(0), before, after, is_padded, ctx.fault()};
    ctx.launch(segments);
    return segments;
  }

  void repad(Context& ctx, const View& data, const View* lengths, int64_t sign, const View& start_pad,
             const View& end_pad, const View& y, const View* new_lengths) const {
    const PaddedSegments segments = segments_of(ctx, data, lengths, sign < 0);
    if (y.count() > 0) ctx.launch(RepadKernel{as_rows(y), as_rows(data), start_pad, end_pad, segments});
    if (new_lengths == nullptr) return;
    lengths != nullptr ? ctx.launch(AddToLengths{*new_lengths, *lengths, sign * (before + after)})
                       : ctx.fill(*new_lengths, y.size(0));
  }

  /// The gradient of the output and, if there are lengths, those of the output.
  Gradient::Names output_gradient(Gradient& g, int64_t sign) const {
    if (g.input_count() == 1) return {g.dy(0)};
    if (g.output_count() == 2) return {g.dy(0), g.y(1)};
    const std::string amount = g.temporary();
    const std::string lengths = g.temporary();
    g.emit("ConstantFill", {g.x(1)}, {amount}, {{"value", sign * (before + after)}, {"dtype_of_input", 1}});
    g.emit("Add", {g.x(1), amount}, {lengths}, {});
    return {g.dy(0), lengths};
  }
};

struct AddPadding : Padding {
  static constexpr auto doc =
      "Puts rows before and after each segment of the data, which without lengths is one segment. "
      "The pads are one row each: zeros if absent, and the same at both ends if only one is given.";

  void describe(Schema& s) {
    describe_padding(s)
        .input("start_pad")
        .optional()
        .input("end_pad")
        .optional()
        .output("Y")
        .output("new_lengths")
        .optional()
        .of(Indices{});
  }
  std::array<TensorType, 2> infer(const Tensor& data, const Tensor* lengths, Inputs pads) const {
    const std::array<TensorType, 2> types = repadded(data, lengths, 1);
    for (const Tensor* pad : pads)
      require(pad->count() == as_rows(data).size(1), "a pad must be one row, of {}", data.shape().from(1));
    return types;
  }
  void run(Context& ctx, const Tensor& data, const Tensor* lengths, Inputs pads, Tensor& y, Tensor* new_lengths) const {
    repad(ctx, data, lengths, 1, pads.empty() ? Tensor() : *pads[0], pads.empty() ? Tensor() : *pads.back(), y,
          new_lengths);
  }
  void gradient(Gradient& g) const {
    const Gradient::Names padded = output_gradient(g, 1);
    g.emit("RemovePadding", padded, {g.dx(0)});
    Gradient::Names sums;
    for (size_t i = 2; i < g.input_count(); ++i) sums.push_back(g.temporary());
    if (!sums.empty()) g.emit("GatherPadding", padded, sums);
    for (size_t i = 0; i < sums.size(); ++i) g.emit("ResizeLike", {sums[i], g.x(i + 2)}, {g.dx(i + 2)}, {});
  }
};

struct RemovePadding : Padding {
  static constexpr auto doc = "Drops rows from the start and the end of each segment of the data.";

  void describe(Schema& s) { describe_padding(s).output("Y").output("new_lengths").optional().of(Indices{}); }
  std::array<TensorType, 2> infer(const Tensor& data, const Tensor* lengths) const {
    return repadded(data, lengths, -1);
  }
  void run(Context& ctx, const Tensor& data, const Tensor* lengths, Tensor& y, Tensor* new_lengths) const {
    repad(ctx, data, lengths, -1, {}, {}, y, new_lengths);
  }
  void gradient(Gradient& g) const { g.emit("AddPadding", output_gradient(g, -1), {g.dx(0)}); }
};

struct GatherPadding : Padding {
  static constexpr auto doc =
      "The sum of the rows that pad the segments' starts, and that of their ends. A single output has both.";

  void describe(Schema& s) { describe_padding(s.takes(Numbers{})).output("start_sum").output("end_sum").optional(); }
  std::array<TensorType, 2> infer(const Tensor& data, const Tensor* lengths) const {
    const TensorType row{data.dtype(), repadded(data, lengths, -1)[0].shape.from(1)};
    return {row, row};
  }
  void run(Context& ctx, const Tensor& data, const Tensor* lengths, Tensor& start_sum, Tensor* end_sum) const {
    const PaddedSegments segments = segments_of(ctx, data, lengths, true);
    const auto sum = [&](const View& total, int64_t first, int64_t count) {
      const View rows = ctx.scratch({1, segments.lengths.count() * count, total.count()}, data.dtype());
      if (rows.count() > 0) ctx.launch(GatherPadsKernel{rows, as_rows(data), first, count, segments});
      sum_to(ctx, total, rows, {total.count()});
    };
    sum(start_sum, 0, end_sum != nullptr ? before : before + after);
    if (end_sum != nullptr) sum(*end_sum, before, after);
  }
};

}  // namespace

void register_padding(Registry& registry) {
  registry.add<AddPadding>("AddPadding");
  registry.add<RemovePadding>("RemovePadding");
  registry.add<GatherPadding>("GatherPadding");
}

}  // namespace doppio::ops
