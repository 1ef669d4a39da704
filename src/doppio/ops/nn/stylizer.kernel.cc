// The two ends of Caffe2's style transfer nets for phones.
#include "doppio/kernels/random.h"
#include "doppio/ops/kernel.h"
#include "doppio/ops/maps.h"
#ifndef __CUDACC__
#include "doppio/ops/nn/stylizer.h"
#endif

namespace doppio::ops {
namespace stylizer {

constexpr int64_t kColours = 3, kPacked = 4;

struct Unpack {
  float* y;
  const uint8_t* x;
  const float *means, *noise;
  int64_t pixels, period;
  DOPPIO_HD void operator()(int64_t i) const {
    const int64_t image = i / pixels / kColours, colour = i / pixels % kColours, pixel = i % pixels;
    y[i] = centred(image, colour, pixel) + noise[(pixel * kColours + colour) % period];
  }
  DOPPIO_HD float centred(int64_t image, int64_t colour, int64_t pixel) const {
    return static_cast<float>(x[(image * pixels + pixel) * kPacked + colour]) - means[colour];
  }
};

struct Pack {
  static constexpr int64_t kRun = 1024;
  uint8_t* y;
  const float *x, *means;
  int64_t pixels;
  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t item) const {
    const int64_t first = take_digit(item, ceil_div(pixels, kRun)) * kRun;
    const float* const in = x + item * kColours * pixels + first;
    const float shifts[] = {means[0], means[1], means[2]};
    uint8_t* const out = y + (item * pixels + first) * kPacked;
    team.each(std::min(pixels - first, int64_t{kRun}), [&, pixels = pixels](int64_t i) {
      for (int colour = 0; colour < kColours; ++colour)
        out[i * kPacked + colour] = convert<uint8_t>(in[colour * pixels + i] + shifts[colour]);
      out[i * kPacked + kColours] = UINT8_MAX;
    });
  }
};

#ifndef __CUDACC__

/// For the CPU, which steps through the noise without dividing.
struct UnpackPlane : Unpack {
  void operator()(int64_t plane) const {
    const int64_t image = plane / kColours, colour = plane % kColours, step = kColours % period;
    for (int64_t pixel = 0, at = colour % period; pixel < pixels; ++pixel) {
      y[plane * pixels + pixel] = centred(image, colour, pixel) + noise[at];
      at += at + step < period ? step : step - period;
    }
  }
};

struct Preprocess {
  static constexpr auto doc =
      "From uint8 NHWC images of four channels to float32 NCHW ones of the first three, less their means, plus a "
      "repeating pattern of noise. In a net, the blob __CAFFE2_STYLIZER_NOISE__ holds the pattern.";
  static constexpr auto name = "PackedInt8BGRANHWCToNCHWCStylizerPreprocess";
  float deviation = 10;
  int64_t period = 491;

  std::vector<float> pattern() const {
    constexpr int64_t kLongest = 1 << 24;
    require(period <= kLongest, "noise_size must be at most {}, got {}", kLongest, period);
    std::vector<float> values(static_cast<size_t>(period));
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = deviation * kernels::Random{}.normal(static_cast<int64_t>(i));
    return values;
  }
  void describe(Schema& s) {
    s.attribute("noise_std", deviation, "the standard deviation of the default pattern");
    s.attribute("noise_size", period, "its length").at_least(1);
    s.input("X").of(Types<uint8_t>{}).input("means").of(Float{}).weight();
    s.input("noise").optional().of(Float{}).weight().output("Y").of(Float{});
  }
  static TensorType infer(const Tensor& x, const Tensor& means) {
    require(x.rank() == 4 && x.size(3) == kPacked && means.count() == kColours,
            "it takes NHWC images of 4 channels, and 3 means");
    return {DType::Float32, {x.size(0), kColours, x.size(1), x.size(2)}};
  }
  void run(Context& ctx, const Tensor& x, const Tensor& means, const Tensor* given, Tensor& y) const {
    const Tensor noise = given != nullptr ? *given : on_device(ctx, Tensor::of(pattern()));
    require(noise.count() > 0, "the noise is empty");
    const Unpack unpack{y.raw<float>(),     x.raw<uint8_t>(),      means.raw<float>(),
                        noise.raw<float>(), x.size(1) * x.size(2), noise.count()};
    if (ctx.target().device.is_gpu() || y.count() == 0) return each(ctx, y.count(), unpack, 8);
    for_each(kernels::Cpu{}, y.count() / unpack.pixels, UnpackPlane{unpack}, unpack.pixels);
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
    const int64_t pixels = x.size(2) * x.size(3);
    each_row(ctx, x.size(0) * ceil_div(pixels, Pack::kRun), std::min(pixels, Pack::kRun),
             Pack{y.raw<uint8_t>(), x.raw<float>(), means.raw<float>(), pixels});
  }
};

#endif

}  // namespace stylizer

using namespace stylizer;

#ifdef __CUDACC__
template void compile<Unpack, Pack>();
#else
std::vector<float> declare_stylizer_noise(NetDef& net) {
  std::vector<float> values;
  for (OperatorDef& op : net.operators) {
    if (op.type != Preprocess::name || op.inputs.size() != 2) continue;
    Preprocess settings;
    Schema schema(&op);
    settings.describe(schema);
    if (values.empty()) values = settings.pattern();
    op.inputs.emplace_back(kStylizerNoise);
  }
  return values;
}

void register_stylizer(Registry& registry) {
  registry.add<Preprocess>(Preprocess::name);
  registry.add<Deprocess>("BRGNCHWCToPackedInt8BGRAStylizerDeprocess");
}
#endif

}  // namespace doppio::ops
