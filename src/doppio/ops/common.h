// Attributes and shape arithmetic that several families use.
#pragma once

#include "doppio/op/operator.h"

namespace doppio::ops {

/// Where an image operator's channels are.
class ImageOrder {
 public:
  void describe(Schema& s) {
    s.choice("order", order_, {"NCHW", "NHWC"}, "whether the channels are axis 1 or the last axis");
  }

  /// As (before, channels, after), for a contiguous image.
  Dims around_channels(const View& image) const;
  bool channels_last() const { return order_ == Order::NHWC; }
  /// The image with the axes (batch, channel, space...).
  template <class Image>
  Image channels_second(const Image& image) const {
    require(image.rank() >= 2, "an image needs a batch and a channel axis, got {}", image);
    return channels_last() ? image.move_axis(-1, 1) : image;
  }
  Dims shape(int64_t batch, int64_t channels, const Dims& space) const {
    return channels_last() ? Dims{batch} + space + Dims{channels} : Dims{batch, channels} + space;
  }

 private:
  enum class Order : uint8_t { NCHW, NHWC };
  Order order_ = Order::NCHW;
};

/// A dtype, given by its number in Caffe2's files or by name.
struct DTypeAttribute {
  DType value = DType::Float32;
};

void read_attribute(const Argument& argument, DTypeAttribute& field);
AttributeDescription describe_attribute(DTypeAttribute attribute);

/// A place between axes, from 0 to the rank. Negative ones count from the end.
int split_point(const View& tensor, int64_t axis);

/// The tensor as a matrix, whose rows are the axes before `axis`.
inline Dims matrix_shape(const View& tensor, int axis) {
  return {tensor.shape().first(axis).product(), tensor.shape().from(axis).product()};
}

/// Another shape for a contiguous tensor.
inline View as_shape(const View& tensor, const Dims& shape) { return {tensor.raw(), tensor.dtype(), shape}; }

/// A contiguous tensor as a matrix with its rows. A scalar is one row.
inline View as_rows(const View& tensor) { return as_shape(tensor, matrix_shape(tensor, std::min(tensor.rank(), 1))); }

/// The shape as (before, along, after) an axis.
inline Dims around_axis(const View& tensor, int axis) {
  return {tensor.shape().first(axis).product(), tensor.size(axis), tensor.shape().from(axis + 1).product()};
}

inline constexpr auto kGradientDoc = "The gradient of the operator that it is named after.";

/// The tensor's dtype and shape, contiguous.
inline TensorType type_of(const View& tensor) { return {tensor.dtype(), tensor.shape()}; }
std::vector<TensorType> types_like(Inputs tensors);
/// That of the first, after checking that all have one shape.
TensorType like_all(Inputs tensors);

void require_shape(const View& tensor, const Dims& shape, std::string_view name);
void require_count(const View& tensor, int64_t count, std::string_view name);

/// These declare several ports that need no modifier, or so many of one name.
Schema& inputs(Schema& s, std::initializer_list<std::string_view> names);
Schema& outputs(Schema& s, std::initializer_list<std::string_view> names);
Schema& outputs_for(Schema& s, std::string_view name, size_t count);

/// A new output for an operator that is not inferable.
Tensor fresh(Context& ctx, const TensorType& type);
/// The tensor on the operator's device, for a kernel to read.
Tensor on_device(Context& ctx, const Tensor& tensor);
/// A contiguous tensor in another dtype, if it has not that one.
View converted(Context& ctx, const View& tensor, DType dtype);

/// As kernels::exclusive_sum.
void exclusive_sum(Context& ctx, const View& offsets, const View& lengths);
/// The sums of the integers before each one, and then of all, as int64 scratch.
Tensor offsets_of(Context& ctx, const View& lengths);
/// Waits for the last element of an integer vector.
int64_t last_of(const Tensor& vector);
/// As kernels::keep_largest.
void keep_largest(Context& ctx, const View& out, const View& in);

template <class T>
T* data_or_null(const View* tensor) {
  return tensor != nullptr ? tensor->raw<T>() : nullptr;
}

/// Channel k of group g becomes channel k * groups + g. The channels are axis 1.
inline void shuffle_channels(Context& ctx, const View& y, const View& x, int64_t groups) {
  const int64_t each = x.size(1) / groups;
  ctx.copy(y.unflatten(1, {each, groups}), x.unflatten(1, {groups, each}).move_axis(1, 2));
}

/// Fills a host vector of int32 or int64.
void write_integers(const View& vector, std::span<const int64_t> values);

}  // namespace doppio::ops
