#pragma once

#include <optional>
#include <vector>
#include "doppio/kernels/fault.h"
#include "doppio/kernels/view.h"

namespace doppio::ops {

struct DetectionSettings {
  enum class Decay : uint8_t { Linear, Gaussian };
  float least_score = 0.05F;
  float threshold = 0.3F;
  int64_t most_per_image = 100;
  bool soft = false;
  Decay decay = Decay::Linear;
  float sigma = 0.5F;
  float least_soft_score = 0.001F;
  bool rotated = false;
  bool shared_boxes = false;
  bool inputs_have_background = true;
  bool outputs_have_background = true;
  float one = 1;
};

struct DetectKernel {
  /// Scores, boxes and classes, and then the splits, keeps and their sizes as far as they are wanted.
  std::vector<View> outputs;
  int64_t* count;
  View scores, boxes;  ///< matrices
  std::optional<View> splits;
  const int64_t* given_count;
  DetectionSettings settings;
  kernels::Fault* fault;

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::ops
