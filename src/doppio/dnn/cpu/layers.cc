#include "doppio/dnn/cpu/layers.h"

#include "doppio/base/integers.h"
#include "doppio/dnn/channels.kernel.h"
#include "doppio/dnn/cpu/multiply.h"
#include "doppio/dnn/operands.h"
#include "doppio/kernels/launch.h"
#include "doppio/tensor/copy.h"

namespace doppio::dnn::cpu {
namespace {

bool is_depthwise(const Dims& filter_shape, int64_t groups) {
  return groups > 1 && filter_shape[0] == groups && filter_shape[1] == 1;
}

Convolution group_of(Convolution problem, int64_t group) {
  const int64_t channels = problem.filter_shape[1];
  const int64_t filters = problem.filter_shape[0] /= problem.groups();
  auto& [bias, residual, relu] = problem.epilogue;
  problem.weights = problem.weights.slice(0, group, 1);
  problem.x = problem.x.slice(1, group * channels, channels);
  problem.y = problem.y.slice(1, group * filters, filters);
  if (bias) bias = bias->slice(0, group * filters, filters);
  if (residual) residual = residual->slice(1, group * filters, filters);
  return problem;
}

/// For the algorithms that write whole vectors of channels, and add no residual unless `adds_residual`.
void in_vectors(void (*algorithm)(const Convolution&), bool adds_residual, const Convolution& whole) {
  if (Pixels::of(whole.y)->step == 1 && (adds_residual || !whole.epilogue.residual)) return algorithm(whole);
  Operands operands({});
  Convolution sums = whole;
  sums.y = operands.pixel_output(whole.y);
  sums.epilogue = {whole.epilogue.bias};
  algorithm(sums);
  kernels::launch({}, FinishSums{whole.y, sums.y, {{}, whole.epilogue.residual, whole.epilogue.relu}});
}

}  // namespace

bool has_kernel(const Dims& filter_shape, int64_t groups) {
  constexpr int64_t kOneVector = 8;
  return groups == 1 || is_depthwise(filter_shape, groups) || filter_shape[0] / groups >= kOneVector;
}

Tensor pack_weights(const Tensor& weights, int64_t groups) {
  if (is_depthwise(weights.shape(), groups)) return weights.select(1, 0).move_axis(0, -1).clone_to(Device::cpu());
  const int64_t width = panel_width();
  const int64_t filters = weights.size(0) / groups;
  const int64_t whole = filters / width;
  const Tensor source = weights.move_axis(1, -1).unflatten(0, {groups, filters});
  Tensor packed =
      Tensor::empty(Dims{groups, ceil_div(filters, width)} + source.shape().from(2) + Dims{width}, DType::Float32);
  copy(packed.slice(1, 0, whole), source.slice(1, 0, whole * width).unflatten(1, {whole, width}).move_axis(2, -1));
  if (const int64_t rest = filters - whole * width; rest > 0) {
    fill(packed.select(1, whole), 0);
    copy(packed.select(1, whole).slice(-1, 0, rest), source.slice(1, whole * width, rest).move_axis(1, -1));
  }
  return packed;
}

void convolve(const Convolution& problem) {
  if (problem.is_depthwise()) return in_vectors(convolve_depthwise, false, problem);
  if (problem.groups() == 1)
    return winograd_pays(problem) ? in_vectors(convolve_by_winograd, true, problem) : convolve_directly(problem);
  for (int64_t group = 0; group < problem.groups(); ++group) convolve(group_of(problem, group));
}

}  // namespace doppio::dnn::cpu
