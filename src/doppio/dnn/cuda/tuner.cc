// Chooses how to compute each convolution, by timing the methods on offer.
#include <array>
#include <cmath>

#include <fmt/format.h>
#include "doppio/base/check.h"
#include "doppio/base/config.h"
#include "doppio/base/integers.h"
#include "doppio/base/lru_cache.h"
#include "doppio/device/cuda/driver.h"
#include "doppio/device/recording.h"
#include "doppio/device/scratch.h"
#include "doppio/dnn/cuda/module.h"
#include "doppio/dnn/tuning_cache.h"
#include "doppio/kernels/copy.h"
#include "doppio/kernels/stopwatch.h"
#include "doppio/kernels/words.h"
#include "doppio/tensor/stream_access.h"

namespace doppio::dnn {
namespace {

struct Family {
  std::string_view name;
  void (*offer)(Stream, const Convolution&, Offer);
  /// With fewer multiplications it is asked only if the families before it have nothing.
  int64_t worth_asking;
  bool foreign_relu = false;
  bool has_gradients = false;
};

constexpr std::array<Family, 6> kFamilies{{{"depthwise", offer_depthwise, 0},
                                           {"gemm", offer_gemm, 0},
                                           {"winograd", offer_winograd, int64_t{1} << 24},
                                           {"cublas", offer_cublas, int64_t{1} << 22, true, true},
                                           {"cudnn-fused", offer_fused_cudnn, int64_t{1} << 26, true},
                                           {"cudnn", offer_plain_cudnn, int64_t{1} << 26, false, true}}};

/// Below this many multiplications every method takes about as long as its launch.
constexpr int64_t kWorthTiming = 1 << 17;

int64_t alignment_of(const View& view) { return kernels::common_word({address_of(view.raw())}); }

TuningCache& cache_of(Device device) {
  static std::array<std::once_flag, kMaxGpus> once;
  static std::array<TuningCache*, kMaxGpus> caches;
  std::call_once(once[device.index], [&] {
    caches[device.index] = new TuningCache(
        text("{} doppio {} cudnn {} cublas {}", device_info(device).name, kVersion, cudnn_version(), cublas_version()));
  });
  return *caches[device.index];
}

/// Problems that differ only a little in their number of pixels share a description, and so are timed once.
std::string describe(const Convolution& problem) {
  constexpr std::array kPasses{"", ",input-gradient", ",filter-gradient"};
  const auto list = [](const Dims& dims) { return fmt::format("{}", fmt::join(dims, "x")); };
  const auto layout = [&](const View& image) {
    if (problem.planar) return std::string("planar");
    const Pixels pixels = *Pixels::of(image);
    return text("{}:{}:{}", pixels.pitch, pixels.step, alignment_of(image));
  };
  const Window& window = problem.window;
  const auto& [bias, residual, relu] = problem.epilogue;
  const double pixels = std::exp2(std::round(2 * std::log2(problem.y.count() / problem.y.size(1))) / 2);
  return text("{},{},pixels={:.0f},filter={},groups={},stride={},dilation={},pad={},x={},y={}{}{}{}{}{}",
              problem.x.dtype(), problem.precision, pixels, list(problem.filter_shape), problem.groups(),
              list(window.stride), list(window.dilation), list(window.pad_begin), layout(problem.x), layout(problem.y),
              problem.prologue ? ",prologue" : "", bias ? ",bias" : "", residual ? ",residual" : "",
              relu ? ",relu" : "", kPasses[static_cast<size_t>(problem.pass)]);
}

/// Some of the libraries' kernels rectify NaN to zero. It runs the method with a bias of NaN.
bool keeps_nan(Stream stream, Convolution problem, const Method& method) {
  if (!problem.epilogue.relu) return true;
  const Tensor bias = Tensor::full({problem.y.size(1)}, NAN, problem.y.dtype(), stream.device());
  const Tensor first = Tensor::empty({}, DType::Float32, stream.device());
  StreamAccess access(stream);
  access.reads(bias);
  access.writes(first);
  problem.epilogue.bias = bias;
  method(stream, problem);
  kernels::copy(stream, first, View(problem.y.raw(), problem.y.dtype(), {}));
  access.finish();
  return std::isnan(first.to_vector<float>()[0]);
}

void offer_sound(const Family& family, Stream stream, const Convolution& problem,
                 FunctionRef<bool(const std::string&)> wanted, Offer offer) {
  if (problem.pass != Pass::Forward && !family.has_gradients) return;
  family.offer(stream, problem, [&](const std::string& name, Method method) {
    const std::string whole = text("{}/{}", family.name, name);
    return !wanted(whole) || (family.foreign_relu && !keeps_nan(stream, problem, method)) ||
           offer(whole, std::move(method));
  });
}

Method find_method(Stream stream, const Convolution& problem, const std::string& wanted) {
  Method found;
  for (const Family& family : kFamilies) {
    if (!wanted.starts_with(text("{}/", family.name))) continue;
    offer_sound(
        family, stream, problem, [&](const std::string& name) { return name == wanted; },
        [&](const std::string&, Method method) { return found = std::move(method), false; });
  }
  return found;
}

double seconds_per_run(Stream stream, const Convolution& problem, const Method& method, double to_beat) {
  constexpr double kEnoughSeconds = 100e-6;
  constexpr int kMostRuns = 8;
  const auto mean_of = [&](int runs) {
    return kernels::seconds_of(stream,
                               [&] {
                                 for (int i = 0; i < runs; ++i) method(stream, problem);
                               }) /
           runs;
  };
  method(stream, problem);  // loads its kernels
  const double once = mean_of(1);
  if (once > 1.3 * to_beat + 5e-6 || once > 10 * kEnoughSeconds) return once;
  const int runs = std::min(static_cast<int>(kEnoughSeconds / once) + 1, kMostRuns);
  return std::min({once, mean_of(runs), mean_of(runs)});
}

struct Trial {
  std::string name;
  Method method;
  double seconds;
};

/// The methods, fastest first. One that is short of memory is left out.
std::vector<Trial> hold_trials(Stream stream, const Convolution& problem) {
  const bool timed = problem.multiplications() >= kWorthTiming;
  std::vector<Trial> trials;
  double best = INFINITY;
  bool out_of_memory = false;
  for (const Family& family : kFamilies) {
    const bool has_own_kernel = problem.is_depthwise() && problem.x.rank() == 4;
    if (!trials.empty() && (!timed || has_own_kernel || problem.multiplications() < family.worth_asking)) continue;
    offer_sound(
        family, stream, problem, [](const std::string&) { return true; },
        [&](const std::string& name, Method method) {
          try {
            const double seconds = timed ? seconds_per_run(stream, problem, method, best) : 0;
            best = std::min(best, seconds);
            trials.push_back({name, std::move(method), seconds});
          } catch (const OutOfMemory&) {
            out_of_memory = true;
          }
          return timed;
        });
  }
  if (trials.empty() && out_of_memory) throw OutOfMemory("no method for this convolution fits in GPU memory");
  require(!trials.empty(), "cuDNN has no engine for this convolution");
  std::ranges::stable_sort(trials, {}, &Trial::seconds);
  return trials;
}

Method choose(Stream stream, const Convolution& problem) {
  stream.require_running();
  const ScratchRegion none(stream.device(), nullptr, 0);  // a plan must not make room for the methods that lose
  if (problem.multiplications() < kWorthTiming) return hold_trials(stream, problem)[0].method;
  TuningCache& cache = cache_of(stream.device());
  const std::string description = describe(problem);
  for (const std::string& name : cache.find(description)) {
    if (Method method = find_method(stream, problem, name)) return method;
  }
  const std::vector<Trial> trials = hold_trials(stream, problem);
  TuningCache::Ranking ranking(trials.size());
  std::ranges::transform(trials, ranking.begin(), &Trial::name);
  cache.add(description, ranking);
  return trials[0].method;
}

}  // namespace

void tuned_convolve(Stream stream, const Convolution& problem) {
  static auto* const methods = new LruCache<CacheKey, Method>(kCachedPrimitives);
  const cuda::DeviceScope scope(stream.device().index);
  const auto& [bias, residual, relu] = problem.epilogue;
  const CacheKey key = problem.key() << stream.device().index << alignment_of(problem.x) << alignment_of(problem.y)
                                     << alignment_of(residual.value_or(View()));
  const auto method = methods->get(key, [&] { return std::make_shared<Method>(choose(stream, problem)); });
  Recording::keep(method);
  (*method)(stream, problem);
}

}  // namespace doppio::dnn
