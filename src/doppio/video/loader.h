#pragma once

#include "doppio/base/files.h"
#include "doppio/video/flow.h"
#include "doppio/video/record.h"

namespace doppio::video {

/// Makes the views of a video: for each clip, each crop. Any number of threads may use it.
struct Loader {
  /// The tensors that it gives, each with the views as its first axis. Those that are not wanted are undefined.
  enum Part : uint8_t {
    kPixels,    ///< uint8 (3, time, height, width)
    kMatrices,  ///< float32 (3, 4), to apply to them
    kFlow,
    kLabels,
    kIds,
    kStarts,
    kParts,
  };

  bool holds_paths = false;
  bool holds_images = false;
  Timing timing;
  Framing framing;
  bool wants_rgb = true;
  int64_t length = 0;
  int64_t stride = 1;
  /// If positive, the stride is drawn from 1 to this.
  int64_t largest_stride = 0;
  Colours colours;
  bool wants_flow = false;
  Flow flow;
  bool wants_ids = false;
  bool multi_label = false;
  int64_t classes = 0;

  int64_t views() const { return timing.clips * framing.crops(); }
  std::vector<Tensor> load(const VideoRecord& record, const Files& files, const Draws& draws) const;
};

}  // namespace doppio::video
