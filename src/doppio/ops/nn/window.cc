#include "doppio/ops/nn/window.h"

#include "doppio/base/integers.h"

namespace doppio::ops {

void WindowAttributes::Setting::describe(Schema& s, std::string_view plural, std::string_view singular,
                                         std::initializer_list<std::string_view> side_names, std::string_view doc) {
  s.attribute(plural, list, doc);
  s.attribute(singular, all, "the same for every axis");
  if (!s.has(side_names)) return;  // Caffe2 reads these only as a full set
  std::optional<int64_t>* side = sides;
  for (const std::string_view name : side_names)
    s.attribute(name, *side++, "for two spatial axes, together with its siblings");
}

Dims WindowAttributes::Setting::values(std::string_view name, int count, int64_t least, int64_t absent) const {
  Dims result;
  for (const std::optional<int64_t>& side : sides) {
    if (side) result.push_back(*side);
  }
  if (all || result.empty()) result = Dims::filled(count, all.value_or(absent));
  if (!list.empty()) result = Dims(list);
  require(result.size() == count, "{} needs {} values for this input, got {}", name, count, result);
  for (const int64_t value : result) {
    require(value >= least && value <= INT32_MAX, "{} must be from {} to {}, got {}", name, least, INT32_MAX, result);
  }
  return result;
}

void WindowAttributes::describe(Schema& s) {
  kernel_.describe(s, "kernels", "kernel", {"kernel_h", "kernel_w"}, "the window's size on each spatial axis");
  stride_.describe(s, "strides", "stride", {"stride_h", "stride_w"}, "the step on each spatial axis, 1 if absent");
  dilation_.describe(s, "dilations", "dilation", {"dilation_h", "dilation_w"},
                     "the spacing of the window's elements, 1 if absent");
  pad_.describe(s, "pads", "pad", {"pad_t", "pad_l", "pad_b", "pad_r"},
                "the padding before each spatial axis, then after each");
  s.attribute(
      "legacy_pad", legacy_pad_,
      "0: as given; 1: none; 2: enough for ceil(size / stride) outputs; 3: round the output's size up, as Caffe did");
  require(legacy_pad_ >= kExplicit && legacy_pad_ <= kRoundUp, "legacy_pad must be 0 to 3, got {}", legacy_pad_);
  const bool padded = pad_.all || pad_.sides[0] || !pad_.list.empty();
  require(!padded || (legacy_pad_ != kValid && legacy_pad_ != kSame),
          "legacy_pad={} sets the padding, so none may be given", legacy_pad_);
}

bool WindowAttributes::has_kernel() const { return kernel_.all || kernel_.sides[0] || !kernel_.list.empty(); }

WindowAttributes::Placed WindowAttributes::place(const Dims& image, const Dims& kernel) const {
  const int rank = image.size();
  const Dims pads = pad_.values("pads", 2 * rank, 0, 0);
  dnn::Window window{has_kernel() ? kernel_.values("kernels", rank, 1, 0) : kernel,
                     stride_.values("strides", rank, 1, 1), dilation_.values("dilations", rank, 1, 1), pads.first(rank),
                     pads.from(rank)};
  Dims output = image;
  for (int i = 0; i < rank; ++i) {
    const int64_t stride = window.stride[i];
    const int64_t reach = window.reach(i);
    int64_t& before = window.pad_begin[i];
    int64_t& after = window.pad_end[i];
    if (legacy_pad_ == kSame) {
      const int64_t missing = (ceil_div(image[i], stride) - 1) * stride + reach - image[i];
      before = missing / 2;
      after = missing - before;
    } else if (legacy_pad_ == kRoundUp) {
      const int64_t slack = image[i] + 2 * before - window.kernel[i];  // Caffe left the dilation out
      int64_t steps = slack > 0 ? ceil_div(slack, stride) : slack / stride;
      if (before > 0 && steps * stride >= image[i] + before) --steps;  // the last window must start in the image
      after = steps < 0 ? before : steps * stride + reach - image[i] - before;
    }
    require(window.kernel[i] > 0 && image[i] + before + after >= reach,
            "a window of {} does not fit an image of {} with padding {}", window.kernel, image, pads);
    output[i] = (image[i] + before + after - reach) / stride + 1;
  }
  return {window, output};
}

void WindowAttributes::describe_transposed(Schema& s) {
  describe(s);
  adjustment_.describe(s, "adjs", "adj", {"adj_h", "adj_w"}, "added to the output's size on each spatial axis");
  require(legacy_pad_ != kRoundUp, "legacy_pad=3 is only for pooling and Conv");
}

WindowAttributes::Placed WindowAttributes::place_transposed(const Dims& image, const Dims& kernel) const {
  const int rank = image.size();
  const Dims pads = pad_.values("pads", 2 * rank, 0, 0);
  const dnn::Window window{kernel, stride_.values("strides", rank, 1, 1), dilation_.values("dilations", rank, 1, 1),
                           pads.first(rank), pads.from(rank)};
  require(window.dilation == Dims::filled(rank, 1), "a transposed convolution takes no dilation");
  require(!has_kernel() || kernel_.values("kernels", rank, 1, 0) == kernel,
          "the kernel attribute is not the filter's kernel, {}", kernel);
  Dims output = adjustment_.values("adjs", rank, 0, 0);
  for (int i = 0; i < rank; ++i) {
    const int64_t whole = checked_mul(image[i] - 1, window.stride[i]) + kernel[i] + output[i];
    output[i] = whole - window.pad_begin[i] - window.pad_end[i];
    require(output[i] >= 0 && whole <= INT32_MAX, "an image of {} with padding {} would give a size of {}", image, pads,
            output[i]);
  }
  return {window, output};
}

Dims spatial_shape(const View& image) {
  require(image.rank() >= 3 && image.rank() <= 5,
          "the input must have a batch axis, a channel axis and 1 to 3 spatial axes");
  return image.shape().from(2);
}

}  // namespace doppio::ops
