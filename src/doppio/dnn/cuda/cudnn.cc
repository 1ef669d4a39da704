#include <cudnn_frontend.h>

#include <array>

#include "doppio/base/check.h"
#include "doppio/base/integers.h"
#include "doppio/dnn/cuda/module.h"
#include "doppio/dnn/operands.h"
#include "doppio/kernels/copy.h"

namespace doppio::dnn {
namespace {

namespace fe = cudnn_frontend;

constexpr int64_t kMaxWorkspace = 512 * kMiB;
enum Uid : uint8_t { kX = 1, kWeights, kY, kBias, kResidual };

void check(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) throw OutOfMemory("cuDNN is out of GPU memory");
  if (status != CUDNN_STATUS_SUCCESS) fail("cuDNN: {}", cudnnGetErrorString(status));
}

/// Lends a device's handle. Calls on it only queue work, so one thread at a time costs little.
template <class Use>
auto with_handle(Stream stream, const Use& use) {
  static std::array<std::mutex, kMaxGpus> mutexes;
  static std::array<cudnnHandle_t, kMaxGpus> handles;
  const std::scoped_lock lock(mutexes[stream.device().index]);
  cudnnHandle_t& handle = handles[stream.device().index];
  if (handle == nullptr) check(cudnnCreate(&handle));
  check(cudnnSetStream(handle, static_cast<cudaStream_t>(stream.native())));
  return use(handle);
}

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

/// cuDNN tells layouts by their strides, so those of axes of size 1 matter.
void describe(fe::graph::Tensor_attributes& tensor, Uid uid, const View& view, bool planar) {
  const View full = view.rank() == 3 ? view.unsqueeze(2) : view;
  const Dims& shape = full.shape();
  const bool has_gaps = !planar && !full.move_axis(1, -1).is_contiguous();
  const Dims strides =
      planar ? dense_strides(shape)
             : dense_strides(has_gaps ? shape.with(1, Pixels::of(view)->pitch) : shape, channels_last(full.rank()));
  tensor.set_uid(uid).set_dim({shape.begin(), shape.end()}).set_stride({strides.begin(), strides.end()});
}

/// Not every engine takes uneven padding, so it is written out where the same on both ends will not do.
/// Returns where the image then lies.
View even_out_padding(Stream stream, Operands& operands, Convolution& problem) {
  Window& window = problem.window;
  Dims padded = problem.x.shape();
  bool even_will_do = true;
  for (int i = 0; i < window.rank(); ++i) {
    const int64_t span = padded[i + 2] + 2 * window.pad_begin[i] - window.reach(i);
    even_will_do &= span >= 0 && span / window.stride[i] + 1 == problem.y.size(i + 2);
    padded[i + 2] += window.pad_begin[i] + window.pad_end[i];
  }
  if (even_will_do) return problem.x;
  const View whole = operands.scratch(problem.x.dtype(), padded, problem.order());
  View inside = whole;
  for (int i = 0; i < window.rank(); ++i) inside = inside.slice(i + 2, window.pad_begin[i], problem.x.size(i + 2));
  if (problem.pass != Pass::InputGradient) {
    kernels::fill(stream, whole, 0);
    kernels::copy(stream, inside, problem.x);
  }
  problem.x = whole;
  window.pad_begin = Dims::filled(window.rank(), 0);
  return inside;
}

/// Calls `library` with the problem as cuDNN gets it.
void adapted(Stream stream, const Convolution& whole, Abilities can, FunctionRef<void(const Convolution&)> library) {
  convolve_through(stream, whole, can, [&](const Convolution& uneven) {
    Operands operands(stream);
    Convolution problem = uneven;
    const View image = even_out_padding(stream, operands, problem);
    library(problem);
    if (problem.pass == Pass::InputGradient) operands.finish(uneven.x, image);
  });
}

void add_operations(fe::graph::Graph& graph, const Convolution& problem) {
  graph.set_io_data_type(data_type(problem.x.dtype()))
      .set_intermediate_data_type(fe::DataType_t::FLOAT)
      .set_compute_data_type(fe::DataType_t::FLOAT);
  const auto input = [&](Uid uid, const View& view) {
    fe::graph::Tensor_attributes tensor;
    describe(tensor, uid, view, problem.planar);
    return graph.tensor(tensor);
  };
  const Window& window = problem.window;
  const auto sliding = [&](auto options) {
    return options.set_padding(per_axis(window.pad_begin, 0))
        .set_stride(per_axis(window.stride, 1))
        .set_dilation(per_axis(window.dilation, 1));
  };
  const auto output = [&](const auto& result, Uid uid, const View& view) {
    describe(result->set_output(true), uid, view, problem.planar);
  };
  if (problem.pass == Pass::InputGradient) {
    const auto options = sliding(fe::graph::Conv_dgrad_attributes());
    return output(graph.conv_dgrad(input(kY, problem.y), input(kWeights, problem.weights), options), kX, problem.x);
  }
  if (problem.pass == Pass::FilterGradient) {
    const auto options = sliding(fe::graph::Conv_wgrad_attributes());
    return output(graph.conv_wgrad(input(kY, problem.y), input(kX, problem.x), options), kWeights, problem.weights);
  }
  auto result = graph.conv_fprop(input(kX, problem.x), input(kWeights, problem.weights),
                                 sliding(fe::graph::Conv_fprop_attributes()));
  // This order is the one that cuDNN has compiled engines for.
  const auto& [bias, residual, relu] = problem.epilogue;
  const auto mode = [](fe::PointwiseMode_t kind) { return fe::graph::Pointwise_attributes().set_mode(kind); };
  if (residual) result = graph.pointwise(result, input(kResidual, *residual), mode(fe::PointwiseMode_t::ADD));
  if (bias) {
    const View by_channel(nullptr, bias->dtype(), Dims::filled(problem.y.rank(), 1).with(1, bias->count()));
    result = graph.pointwise(result, input(kBias, by_channel), mode(fe::PointwiseMode_t::ADD));
  }
  if (relu) result = graph.pointwise(result, mode(fe::PointwiseMode_t::RELU_FWD));
  output(result, kY, problem.y);
}

/// Null if cuDNN has no engine.
std::shared_ptr<fe::graph::Graph> list_engines(cudnnHandle_t handle, const Convolution& problem) {
  auto graph = std::make_shared<fe::graph::Graph>();
  add_operations(*graph, problem);
  if (graph->validate().is_bad() || graph->build_operation_graph(handle).is_bad() ||
      graph->create_execution_plans({fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK}).is_bad()) {
    return nullptr;
  }
  using Note = fe::NumericalNote_t;
  graph->deselect_numeric_notes({Note::NONDETERMINISTIC, Note::REDUCED_PRECISION_REDUCTION});
  if (problem.x.dtype() == DType::Float32) graph->deselect_numeric_notes({Note::DOWN_CONVERT_INPUTS});
  // On float32 data, tensor cores mean TF32.
  if (problem.x.dtype() == DType::Float32 && problem.precision == Precision::FP32)
    graph->deselect_numeric_notes({Note::TENSOR_CORE});
  graph->deselect_behavior_notes({fe::BehaviorNote_t::RUNTIME_COMPILATION});
  graph->deselect_workspace_greater_than(kMaxWorkspace);
  return graph;
}

void execute(Stream stream, const fe::graph::Graph& graph, int64_t engine, const Convolution& problem) {
  std::unordered_map<int64_t, void*> addresses{
      {kX, problem.x.raw()}, {kWeights, problem.weights.raw()}, {kY, problem.y.raw()}};
  if (problem.epilogue.bias) addresses[kBias] = problem.epilogue.bias->raw();
  if (problem.epilogue.residual) addresses[kResidual] = problem.epilogue.residual->raw();
  const Scratch workspace(stream, graph.get_workspace_size_plan_at_index(engine));
  auto status = with_handle(stream, [&](cudnnHandle_t handle) {
    return graph.execute_plan_at_index(handle, addresses, workspace.data(), engine);
  });
  if (status.is_bad()) fail("cuDNN: {}", status.get_message());
}

void offer_engines(Stream stream, const Convolution& whole, Abilities can, int most, Offer offer) {
  std::shared_ptr<fe::graph::Graph> graph;
  adapted(stream, whole, can, [&](const Convolution& problem) {
    graph = with_handle(stream, [&](cudnnHandle_t handle) { return list_engines(handle, problem); });
  });
  for (int64_t engine = 0; graph && engine < graph->get_execution_plan_count() && most > 0; ++engine) {
    std::string name;
    if (graph->build_plan_at_index(engine).is_bad() || graph->get_plan_name_at_index(engine, name).is_bad()) continue;
    --most;
    std::erase(name, ' ');
    const auto method = [graph, engine, can](Stream on, const Convolution& given) {
      adapted(on, given, can, [&](const Convolution& problem) { execute(on, *graph, engine, problem); });
    };
    if (!offer(name, method)) return;
  }
}

}  // namespace

void offer_fused_cudnn(Stream stream, const Convolution& problem, Offer offer) {
  constexpr int kEngines = 10;
  const bool aligned = (problem.x.size(1) | problem.y.size(1)) * item_size(problem.x.dtype()) % 16 == 0;
  if (problem.planar || problem.epilogue.empty()) return;
  offer_engines(stream, problem, {.whole_epilogue = true, .gaps = aligned}, kEngines, offer);
}

void offer_plain_cudnn(Stream stream, const Convolution& problem, Offer offer) {
  offer_engines(stream, problem, {}, problem.planar || problem.epilogue.empty() ? 12 : 6, offer);
}

int64_t cudnn_version() { return static_cast<int64_t>(cudnnGetVersion()); }

}  // namespace doppio::dnn
