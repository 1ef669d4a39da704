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

/// Channel k of group g becomes channel k * groups + g. The channels are axis 1.
inline void shuffle_channels(Context& ctx, const View& y, const View& x, int64_t groups) {
  const int64_t each = x.size(1) / groups;
  ctx.copy(y.unflatten(1, {each, groups}), x.unflatten(1, {groups, each}).move_axis(1, 2));
}

/// Fills a host vector of int32 or int64.
void write_integers(const View& vector, std::span<const int64_t> values);

}  // namespace doppio::ops
