// The two ends of Caffe2's style transfer nets for phones.
#include "doppio/kernels/random.h"
#include "doppio/ops/kernel.h"

namespace doppio::ops {
namespace stylizer {

constexpr int64_t kColours = 3, kPacked = 4;

struct Unpack {
  float* y;
  const uint8_t* x;
  const float* means;
  int64_t pixels;
  float noise;
  kernels::Random random;
  DOPPIO_HD void operator()(int64_t i) const {
    const int64_t colour = i / pixels % kColours;
    y[i] = static_cast<float>(x[(i / pixels / kColours * pixels + i % pixels) * kPacked + colour]) - means[colour] +
           (noise > 0 ? noise * random.normal(i) : 0);
  }
};

struct Pack {
  uint8_t* y;
  const float *x, *means;
  int64_t pixels;
  DOPPIO_HD void operator()(int64_t i) const {
    const int64_t colour = i % kPacked, pixel = i / kPacked;
    y[i] = colour == kColours
               ? UINT8_MAX
               : convert<uint8_t>(x[(pixel / pixels * kColours + colour) * pixels + pixel % pixels] + means[colour]);
  }
};

#ifndef __CUDACC__

struct Preprocess {
  static constexpr auto doc =
      "From uint8 NHWC images of four channels to float32 NCHW ones of the first three, less their means, with noise.";
  float noise = 10;

  void describe(Schema& s) {
    s.attribute("noise_std", noise, "the standard deviation of the noise");
    s.random().input("X").of(Types<uint8_t>{}).input("means").of(Float{}).weight().output("Y").of(Float{});
  }
  static TensorType infer(const Tensor& x, const Tensor& means) {
    require(x.rank() == 4 && x.size(3) == kPacked && means.count() == kColours,
            "it takes NHWC images of 4 channels, and 3 means");
    return {DType::Float32, {x.size(0), kColours, x.size(1), x.size(2)}};
  }
  void run(Context& ctx, const Tensor& x, const Tensor& means, Tensor& y) const {
    each(ctx, y.count(),
         Unpack{y.raw<float>(), x.raw<uint8_t>(), means.raw<float>(), x.size(1) * x.size(2), noise, ctx.random()}, 32);
  }
};

struct Deprocess {
  static constexpr auto doc =
      "From float32 NCHW images of three channels, plus their means, to opaque uint8 NHWC ones of four.";

  static void describe(Schema& s) {
    s.takes(Float{}).input("X").input("means").weight().output("Y").of(Types<uint8_t>{});
  }
  static TensorType infer(const Tensor& x, const Tensor& means) {
    require(x.rank() == 4 && x.size(1) == kColours && means.count() == kColours,
            "it takes NCHW images of 3 channels, and 3 means");
    return {DType::UInt8, {x.size(0), x.size(2), x.size(3), kPacked}};
  }
  static void run(Context& ctx, const Tensor& x, const Tensor& means, Tensor& y) {
    each(ctx, y.count(), Pack{y.raw<uint8_t>(), x.raw<float>(), means.raw<float>(), x.size(2) * x.size(3)}, 8);
  }
};

#endif

}  // namespace stylizer

using namespace stylizer;

#ifdef __CUDACC__
template void compile<Unpack, Pack>();
#else
void register_stylizer(Registry& registry) {
  registry.add<Preprocess>("PackedInt8BGRANHWCToNCHWCStylizerPreprocess");
  registry.add<Deprocess>("BRGNCHWCToPackedInt8BGRAStylizerDeprocess");
}
#endif

}  // namespace doppio::ops
