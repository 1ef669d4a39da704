#include "doppio/dnn/operands.h"

#include "doppio/base/integers.h"
#include "doppio/dnn/channels.kernel.h"
#include "doppio/kernels/copy.h"
#include "doppio/kernels/launch.h"

namespace doppio::dnn {
namespace {

constexpr int64_t kLibraryAlignment = 16;

}  // namespace

View Operands::scratch(DType dtype, const Dims& shape, const Dims& order) {
  const Scratch& memory = scratch_.emplace_back(stream_, checked_count(shape) * item_size(dtype));
  return {memory.data(), dtype, shape, dense_strides(shape, order)};
}

View Operands::output(const View& view, DType dtype, const Dims& order) {
  const bool aligned = !uses_cuda(stream_) || address_of(view.raw()) % kLibraryAlignment == 0;
  if (view.dtype() != dtype || !aligned || !view.permute(order).is_contiguous())
    return scratch(dtype, view.shape(), order);
  return {view.raw(), dtype, view.shape(), dense_strides(view.shape(), order)};
}

View Operands::padded_scratch(const View& image) {
  const int64_t pitch = best_pitch(stream_.device(), image.dtype(), image.size(1));
  return scratch(image.dtype(), image.shape().with(1, pitch), channels_last(image.rank())).slice(1, 0, image.size(1));
}

View Operands::pixel_output(const View& image, int64_t alignment) {
  const std::optional<Pixels> pixels = Pixels::of(image);
  const bool suits = pixels && pixels->step == 1 &&
                     (address_of(image.raw()) | pixels->pitch * item_size(image.dtype())) % alignment == 0;
  return suits ? image : padded_scratch(image);
}

View Operands::rectified(const View& image, const Rectifier& prologue) {
  const View result = padded_scratch(image);
  kernels::launch(stream_, ScaleAndShift{result, image, prologue.scale, prologue.shift, true});
  return result;
}

void Operands::finish(const View& dst, const View& src) const {
  if (dst.raw() != src.raw()) kernels::copy(stream_, dst, src);
}

void convolve_through(Stream stream, Convolution problem, Abilities can,
                      FunctionRef<void(const Convolution&)> library) {
  if (problem.pass != Pass::Forward) return library(problem);  // its operands are dense already
  Operands operands(stream);
  const View y = problem.y;
  const DType dtype = computed_dtype(stream, y.dtype());
  const Dims order = problem.order();
  if (problem.prologue) problem.x = operands.rectified(problem.x, *std::exchange(problem.prologue, std::nullopt));
  problem.x = can.gaps ? operands.pixel_input(problem.x, kLibraryAlignment) : operands.input(problem.x, dtype, order);
  problem.y = can.gaps ? operands.pixel_output(y, kLibraryAlignment) : operands.output(y, dtype, order);

  Epilogue rest;
  if (!can.whole_epilogue) std::swap(rest, problem.epilogue);
  if (can.bias && !can.whole_epilogue) std::swap(rest.bias, problem.epilogue.bias);
  auto& [bias, residual, relu] = problem.epilogue;
  if (bias) bias = operands.input(*bias, dtype, {0});
  if (residual)
    residual = can.gaps ? operands.pixel_input(*residual, kLibraryAlignment) : operands.input(*residual, dtype, order);

  library(problem);
  if (rest.empty() || dtype != y.dtype()) operands.finish(y, problem.y);
  if (!rest.empty()) kernels::launch(stream, FinishSums{y, dtype != y.dtype() ? y : problem.y, rest});
}

}  // namespace doppio::dnn
