#include "doppio/ops/common.h"
#include "doppio/ops/families.h"
#include "doppio/ops/index/segments.kernel.h"

namespace doppio::ops {
namespace {

void look_up(Context& ctx, std::vector<Lookup> lookups) {
  const int64_t segments = std::ssize(lookups) * lookups[0].lengths.count();
  if (segments == 0) return;
  const View lengths = lookups.size() > 1 ? ctx.scratch({segments}, DType::Int64) : View();
  ctx.launch(
      SparseLengthsSumKernel{std::move(lookups), lengths, ctx.scratch({segments + 1}, DType::Int64), ctx.fault()});
}

struct SparseLengthsSum {
  static constexpr auto doc =
      "Cuts the indices into segments of the given lengths, and sums the rows of the data that each names. "
      "16-bit data gives float32.";

  static void describe(Schema& s) {
    s.takes(Floats{}).input("data").weight().input("indices").of(Indices{}).input("lengths").of(Indices{});
    s.output("Y").of(Types<float, double>{});
  }
  static TensorType infer(const Tensor& data, const Tensor& indices, const Tensor& lengths) {
    require(data.rank() >= 1 && indices.rank() == 1 && lengths.rank() == 1,
            "the data needs rows, and the indices and lengths must be vectors");
    require(lengths.count() > 0 || indices.count() == 0, "there are {} indices, but no lengths", indices.count());
    return {data.dtype() == DType::Float64 ? DType::Float64 : DType::Float32, data.shape().with(0, lengths.count())};
  }
  static void run(Context& ctx, const Tensor& data, const Tensor& indices, const Tensor& lengths, Tensor& y) {
    look_up(ctx, {{as_shape(y, matrix_shape(y, 1)), data, indices, lengths}});
  }
};

struct BatchedLookups {
  static constexpr auto doc = "Several SparseLengthsSum over matrices, with the three inputs of each in turn.";

  static void describe(Schema& s) {
    for (size_t i = 0; i < s.output_count(); ++i) {
      SparseLengthsSum::describe(s);
      s.strided();
    }
  }
  static std::vector<TensorType> infer(Inputs inputs) {
    std::vector<TensorType> types;
    for (size_t i = 0; i < inputs.size(); i += 3)
      types.push_back(SparseLengthsSum::infer(*inputs[i], *inputs[i + 1], *inputs[i + 2]));
    return types;
  }
  static void run(Context& ctx, Inputs inputs, Outputs sums) {
    std::vector<Lookup> batch;
    batch.reserve(sums.size());
    for (size_t i = 0; i < sums.size(); ++i) {
      const View& y = sums[i];
      const bool by_rows = y.strides()[1] == 1;
      const Lookup lookup{by_rows ? y : ctx.scratch(y.shape(), y.dtype()), *inputs[3 * i], *inputs[3 * i + 1],
                          *inputs[3 * i + 2]};
      if (!by_rows) {
        look_up(ctx, {lookup});
        ctx.copy(y, lookup.y);
        continue;
      }
      if (!batch.empty() && (batch.size() == SparseLengthsSumKernel::kMostLookups || batch[0].y.shape() != y.shape()))
        look_up(ctx, std::exchange(batch, {}));
      batch.push_back(lookup);
    }
    if (!batch.empty()) look_up(ctx, std::move(batch));
  }
};

}  // namespace

void register_segments(Registry& registry) {
  registry.add<SparseLengthsSum>("SparseLengthsSum");
  registry.add_internal<BatchedLookups>("BatchedLookups");
}

}  // namespace doppio::ops
