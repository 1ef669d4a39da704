#include "doppio/ops/reduce.h"
#include "doppio/ops/segments/quantized.h"

namespace doppio::ops {
namespace quantization {

struct QuantizeRow {
  uint8_t* y;
  const float* x;
  int64_t width;
  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t row) const {
    constexpr float kLeastRange = 1e-8F;
    const float* const in = x + row * width;
    uint8_t* const out = y + row * (width + int64_t{sizeof(Quantization)});
    const float lowest = -team.max(width, [&](int64_t j) { return -in[j]; });
    const float range = team.max(width, [&](int64_t j) { return in[j]; }) - lowest;
    const float inverse = UINT8_MAX / (range + kLeastRange);
    team.each(width, [&](int64_t j) { out[j] = convert<uint8_t>(std::nearbyint((in[j] - lowest) * inverse)); });
    const Quantization line{range / UINT8_MAX, lowest};
    team.once([&] { std::memcpy(out + width, &line, sizeof line); });
  }
};

struct RestoreRow {
  float* y;
  const uint8_t* x;
  IndexList indices;
  int64_t rows, width;
  Fault* fault;  ///< null without indices
  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t row) const {
    if (fault != nullptr && !fault->check_index(indices[row], rows)) return;
    const uint8_t* const in = x + (fault != nullptr ? indices[row] : row) * (width + int64_t{sizeof(Quantization)});
    const Quantization line = Quantization::of(in + width);
    team.each(width, [&](int64_t j) { y[row * width + j] = line.value(in[j]); });
  }
};

#ifndef __CUDACC__

struct Quantize {
  static constexpr auto doc = "Each row as a byte for each value, and then its scale and its lowest value as float32.";

  static void describe(Schema& s) { s.takes(Float{}).input("X").output("Y").of(Types<uint8_t>{}); }
  static TensorType infer(const Tensor& x) {
    require(x.rank() >= 2 && x.size(-1) > 0, "the input must have rows with values");
    return {DType::UInt8, x.shape().with(x.rank() - 1, x.size(-1) + int64_t{sizeof(Quantization)})};
  }
  static void run(Context& ctx, const Tensor& x, Tensor& y) {
    each_row(ctx, x.count() / x.size(-1), x.size(-1), QuantizeRow{y.raw<uint8_t>(), x.raw<float>(), x.size(-1)});
  }
};

template <bool Gathers>
struct Restore {
  static constexpr auto doc =
      Gathers ? "The quantised rows that the indices name, as float32." : "Undoes FloatToFused8BitRowwiseQuantized.";

  static void describe(Schema& s) {
    s.takes(Types<uint8_t>{}).output("Y").of(Float{}).input("X");
    if (Gathers) s.weight().input("indices").of(Indices{});
  }
  static TensorType infer(const Tensor& x, const Tensor* indices) {
    require(!Gathers || (x.rank() == 2 && indices->rank() == 1), "it takes a matrix, and a vector of indices");
    return {DType::Float32, dequantized_shape(x).with(0, (Gathers ? *indices : x).size(0))};
  }
  static void run(Context& ctx, const Tensor& x, const Tensor* indices, Tensor& y) {
    each_row(ctx, y.count() / y.size(-1), y.size(-1),
             RestoreRow{y.raw<float>(), x.raw<uint8_t>(), IndexList(Gathers ? *indices : x), x.size(0), y.size(-1),
                        Gathers ? ctx.fault() : nullptr});
  }
};

#endif

}  // namespace quantization

using namespace quantization;

#ifdef __CUDACC__
template void compile<QuantizeRow, RestoreRow>();
#else
void register_quantization(Registry& registry) {
  registry.add<Quantize>("FloatToFused8BitRowwiseQuantized");
  registry.add<Restore<false> >("Fused8BitRowwiseQuantizedToFloat");
  registry.add<Restore<true> >("GatherFused8BitRowwise");
}
#endif

}  // namespace doppio::ops
