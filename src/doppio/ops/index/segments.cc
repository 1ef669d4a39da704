#include "doppio/ops/common.h"
#include "doppio/ops/families.h"
#include "doppio/ops/index/segments.kernel.h"

namespace doppio::ops {
namespace {

struct SparseLengthsSum {
  static constexpr auto doc =
      "Cuts the indices into segments of the given lengths, and sums the rows of the data that each names. "
      "16-bit data gives float32.";

  static void describe(Schema& s) {
    s.takes(Floats{})
        .input("data")
        .weight()
        .input("indices")
        .of(Indices{})
        .input("lengths")
        .of(Indices{})
        .output("Y")
        .of(Types<float, double>{});
  }
  static TensorType infer(const Tensor& data, const Tensor& indices, const Tensor& lengths) {
    require(data.rank() >= 1 && indices.rank() == 1 && lengths.rank() == 1,
            "the data needs rows, and the indices and lengths must be vectors");
    require(lengths.count() > 0 || indices.count() == 0, "there are {} indices, but no lengths", indices.count());
    return {data.dtype() == DType::Float64 ? DType::Float64 : DType::Float32, data.shape().with(0, lengths.count())};
  }
  static void run(Context& ctx, const Tensor& data, const Tensor& indices, const Tensor& lengths, Tensor& y) {
    if (lengths.count() == 0) return;
    ctx.launch(SparseLengthsSumKernel{as_shape(y, matrix_shape(y, 1)), data, indices, lengths,
                                      ctx.scratch({lengths.count() + 1}, DType::Int64), ctx.fault()});
  }
};

}  // namespace

void register_segments(Registry& registry) { registry.add<SparseLengthsSum>("SparseLengthsSum"); }

}  // namespace doppio::ops
