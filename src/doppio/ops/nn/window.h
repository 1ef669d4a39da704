#pragma once

#include "doppio/dnn/window.h"
#include "doppio/ops/common.h"

namespace doppio::ops {

/// The attributes of a sliding window, in all the spellings that Caffe2 has.
class WindowAttributes {
 public:
  void describe(Schema& s);
  /// For a transposed convolution, which also takes an adjustment of its output's size.
  void describe_transposed(Schema& s);

  struct Placed {
    dnn::Window window;
    Dims output;
  };

  bool has_kernel() const;
  /// The window on an image of these spatial sizes. `kernel` stands in for a missing kernel attribute.
  Placed place(const Dims& image, const Dims& kernel = {}) const;

  Placed place_transposed(const Dims& image, const Dims& kernel) const;

 private:
  /// One setting: a list, or else one value for all axes, or else a value per side of a plane.
  struct Setting {
    std::vector<int64_t> list;
    std::optional<int64_t> all;
    std::optional<int64_t> sides[4];

    void describe(Schema& s, std::string_view plural, std::string_view singular,
                  std::initializer_list<std::string_view> side_names, std::string_view doc);
    Dims values(std::string_view name, int count, int64_t least, int64_t absent) const;
  };

  enum LegacyPad : uint8_t { kExplicit, kValid, kSame, kRoundUp };

  Setting kernel_;
  Setting stride_;
  Setting dilation_;
  Setting pad_;
  Setting adjustment_;
  int64_t legacy_pad_ = kExplicit;
};

/// The spatial sizes of an image whose channels are axis 1, after checking that it has 1 to 3 of them.
Dims spatial_shape(const View& image);

}  // namespace doppio::ops
