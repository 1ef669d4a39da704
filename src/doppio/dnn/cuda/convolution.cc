#include <cudnn_frontend.h>

#include <array>

#include "doppio/base/check.h"
#include "doppio/base/integers.h"
#include "doppio/base/lru_cache.h"
#include "doppio/device/cuda/driver.h"
#include "doppio/dnn/cuda/module.h"

namespace doppio::dnn {
namespace {

namespace fe = cudnn_frontend;

constexpr int64_t kMaxWorkspace = kGiB;
constexpr int kTimedEngines = 12;
/// Below this many multiplications every engine takes about as long as its launch.
constexpr int64_t kWorthTiming = 1 << 22;

enum Uid : uint8_t { kX = 1, kWeights, kY };

void check(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) throw OutOfMemory("cuDNN is out of GPU memory");
  if (status != CUDNN_STATUS_SUCCESS) fail("cuDNN: {}", cudnnGetErrorString(status));
}

void check(fe::error_t status) {
  if (status.is_bad()) fail("cuDNN: {}", status.get_message());
}

/// A device's handle. Calls on it only queue work, so one thread at a time costs little.
struct Library {
  std::mutex mutex;
  cudnnHandle_t handle = nullptr;
};

fe::DataType_t data_type(DType dtype) {
  return dtype == DType::Float32   ? fe::DataType_t::FLOAT
         : dtype == DType::Float16 ? fe::DataType_t::HALF
                                   : fe::DataType_t::BFLOAT16;
}

/// cuDNN has no one-dimensional convolution, so such a problem gets a height of 1.
std::vector<int64_t> per_axis(const Dims& values, int64_t for_height) {
  const Dims full = values.size() == 1 ? Dims{for_height} + values : values;
  return {full.begin(), full.end()};
}

void describe(fe::graph::Tensor_attributes& tensor, Uid uid, const View& view) {
  const View full = view.rank() == 3 ? view.unsqueeze(2) : view;
  tensor.set_uid(uid)
      .set_dim({full.shape().begin(), full.shape().end()})
      .set_stride({full.strides().begin(), full.strides().end()});
}

class Stopwatch {
 public:
  explicit Stopwatch(Stream stream) : stream_(static_cast<cudaStream_t>(stream.native())) {}

  template <class Work>
  float milliseconds(const Work& work) const {
    cuda::check(cudaEventRecord(start_.get(), stream_));
    work();
    cuda::check(cudaEventRecord(stop_.get(), stream_));
    cuda::check(cudaEventSynchronize(stop_.get()));
    float elapsed = 0;
    cuda::check(cudaEventElapsedTime(&elapsed, start_.get(), stop_.get()));
    return elapsed;
  }

 private:
  using TimedEvent = std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)>;
  static TimedEvent make_event() {
    cudaEvent_t event = nullptr;
    cuda::check(cudaEventCreate(&event));
    return {event, cudaEventDestroy};
  }

  cudaStream_t stream_;
  TimedEvent start_ = make_event();
  TimedEvent stop_ = make_event();
};

/// A convolution with the engine that ran it fastest.
class Plan {
 public:
  Plan(cudnnHandle_t handle, Stream stream, const Convolution& problem) {
    build_graph(handle, problem);
    const bool timed = problem.y.count() * problem.weights.shape().from(1).product() >= kWorthTiming;
    float best = INFINITY;
    int tried = 0;
    for (int64_t engine = 0; engine < graph_.get_execution_plan_count() && tried < (timed ? kTimedEngines : 1);
         ++engine) {
      if (graph_.build_plan_at_index(engine).is_bad()) continue;
      ++tried;
      const float elapsed = timed ? time(handle, stream, problem, engine, best) : 0;
      if (elapsed < best) std::tie(best, engine_) = std::pair(elapsed, engine);
    }
    if (engine_ < 0 && tried > 0) throw OutOfMemory("no cuDNN engine for this convolution fits in GPU memory");
    require(engine_ >= 0, "cuDNN has no engine for this convolution");
  }

  void run(cudnnHandle_t handle, Stream stream, const Convolution& problem) const {
    run(handle, stream, problem, engine_);
  }

 private:
  void build_graph(cudnnHandle_t handle, const Convolution& problem) {
    graph_.set_io_data_type(data_type(problem.x.dtype())).set_compute_data_type(fe::DataType_t::FLOAT);
    const auto input = [&](Uid uid, const View& view) {
      fe::graph::Tensor_attributes tensor;
      describe(tensor, uid, view);
      return graph_.tensor(tensor);
    };
    const Window& window = problem.window;
    const auto options = fe::graph::Conv_fprop_attributes()
                             .set_padding(per_axis(window.pad_begin, 0))
                             .set_stride(per_axis(window.stride, 1))
                             .set_dilation(per_axis(window.dilation, 1));
    describe(graph_.conv_fprop(input(kX, problem.x), input(kWeights, problem.weights), options)->set_output(true), kY,
             problem.y);
    check(graph_.validate());
    check(graph_.build_operation_graph(handle));
    check(graph_.create_execution_plans({fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK}));

    using Note = fe::NumericalNote_t;
    graph_.deselect_numeric_notes({Note::NONDETERMINISTIC, Note::REDUCED_PRECISION_REDUCTION});
    if (problem.x.dtype() == DType::Float32) graph_.deselect_numeric_notes({Note::DOWN_CONVERT_INPUTS});
    // On float32 data, tensor cores mean TF32.
    if (problem.x.dtype() == DType::Float32 && problem.precision == Precision::FP32)
      graph_.deselect_numeric_notes({Note::TENSOR_CORE});
    graph_.deselect_behavior_notes({fe::BehaviorNote_t::RUNTIME_COMPILATION})
        .deselect_workspace_greater_than(kMaxWorkspace);
  }

  float time(cudnnHandle_t handle, Stream stream, const Convolution& problem, int64_t engine, float to_beat) const {
    constexpr int kRuns = 4;
    const Stopwatch stopwatch(stream);
    const auto once = [&] { run(handle, stream, problem, engine); };
    try {
      once();  // loads the kernels
      const float single = stopwatch.milliseconds(once);
      if (single > 3 * to_beat) return single;
      return stopwatch.milliseconds([&] {
        for (int i = 0; i < kRuns; ++i) once();
      }) / kRuns;
    } catch (const OutOfMemory&) {
      return INFINITY;
    }
  }

  void run(cudnnHandle_t handle, Stream stream, const Convolution& problem, int64_t engine) const {
    std::unordered_map<int64_t, void*> addresses{
        {kX, problem.x.raw()}, {kWeights, problem.weights.raw()}, {kY, problem.y.raw()}};
    const Scratch workspace(stream, graph_.get_workspace_size_plan_at_index(engine));
    check(graph_.execute_plan_at_index(handle, addresses, workspace.data(), engine));
  }

  fe::graph::Graph graph_;
  int64_t engine_ = -1;
};

}  // namespace

void cudnn_convolve(Stream stream, const Convolution& problem) {
  static auto* const plans = new LruCache<CacheKey, Plan>(kCachedPrimitives);
  static std::array<Library, kMaxGpus> libraries;
  const int device = stream.device().index;
  const cuda::DeviceScope scope(device);
  Library& library = libraries[device];
  const std::scoped_lock lock(library.mutex);
  if (library.handle == nullptr) check(cudnnCreate(&library.handle));
  check(cudnnSetStream(library.handle, static_cast<cudaStream_t>(stream.native())));
  plans->get(problem.key() << device, [&] { return std::make_shared<Plan>(library.handle, stream, problem); })
      ->run(library.handle, stream, problem);
}

}  // namespace doppio::dnn
