#include "doppio/ops/common.h"

#include "doppio/formats/caffe2.h"
#include "doppio/kernels/ranking.h"
#include "doppio/kernels/scan.h"

namespace doppio::ops {

void read_attribute(const Argument& argument, DTypeAttribute& field) {
  if (const auto* name = std::get_if<std::string>(&argument)) {
    field.value = formats::dtype_from_name(*name);
    return;
  }
  int64_t number = 0;
  doppio::read_attribute(argument, number);
  field.value = formats::dtype_from_number(number);
}

AttributeDescription describe_attribute(DTypeAttribute attribute) {
  return {"dtype", std::string(to_string(attribute.value))};
}

int split_point(const View& tensor, int64_t axis) { return axis == tensor.rank() ? tensor.rank() : tensor.axis(axis); }

Dims ImageOrder::around_channels(const View& image) const {
  channels_second(image);
  return around_axis(image, channels_last() ? image.rank() - 1 : 1);
}

std::vector<TensorType> types_like(Inputs tensors) {
  std::vector<TensorType> types;
  for (const Tensor* tensor : tensors) types.push_back(TensorType::like(*tensor));
  return types;
}

TensorType like_all(Inputs tensors) {
  for (const Tensor* tensor : tensors)
    require(tensor->shape() == tensors[0]->shape(), "the inputs must have one shape, got {} and {}", *tensors[0],
            *tensor);
  return TensorType::like(*tensors[0]);
}

void require_shape(const View& tensor, const Dims& shape, std::string_view name) {
  require(tensor.shape() == shape, "{} must have the shape {}, got {}", name, shape, tensor.shape());
}

void require_count(const View& tensor, int64_t count, std::string_view name) {
  require(tensor.count() == count, "{} must have {} element(s), got {}", name, count, tensor);
}

Schema& inputs(Schema& s, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) s.input(name);
  return s;
}

Schema& outputs(Schema& s, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) s.output(name);
  return s;
}

Schema& outputs_for(Schema& s, std::string_view name, size_t count) {
  return s.documenting() ? s.output(name).repeated() : s.output(name).repeated(count);
}

Tensor fresh(Context& ctx, const TensorType& type) {
  return ctx.writing(
      Tensor::empty(type.shape, type.dtype, type.dtype == DType::String ? Device::cpu() : ctx.target().device));
}

Tensor on_device(Context& ctx, const Tensor& tensor) {
  return ctx.reading(tensor.to(ctx.target().device).contiguous());
}

void exclusive_sum(Context& ctx, const View& offsets, const View& lengths) {
  ctx.launch([offsets, lengths](auto on) { kernels::exclusive_sum(on, offsets, lengths); });
}

Tensor offsets_of(Context& ctx, const View& lengths) {
  Tensor offsets = ctx.scratch({lengths.count() + 1}, DType::Int64);
  exclusive_sum(ctx, offsets, lengths);
  return offsets;
}

int64_t last_of(const Tensor& vector) { return vector.select(0, vector.count() - 1).to_vector<int64_t>()[0]; }

void keep_largest(Context& ctx, const View& out, const View& in) {
  ctx.launch([out, in](auto on) { kernels::keep_largest(on, out, in); });
}

View converted(Context& ctx, const View& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  const View copy = ctx.scratch(tensor.shape(), dtype);
  ctx.copy(copy, tensor);
  return copy;
}

void write_integers(const View& vector, std::span<const int64_t> values) {
  dispatch(Indices{}, vector.dtype(), [&]<class T>() {
    for (size_t i = 0; i < values.size(); ++i) {
      require(std::in_range<T>(values[i]), "size {} does not fit in {}", values[i], vector.dtype());
      vector.raw<T>()[i] = static_cast<T>(values[i]);
    }
  });
}

}  // namespace doppio::ops
