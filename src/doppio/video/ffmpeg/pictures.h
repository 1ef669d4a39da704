#pragma once

#include "doppio/video/ffmpeg/library.h"
#include "doppio/video/picture.h"

namespace doppio::video::ffmpeg {

/// Describes a stream's frames. Those of rare pixel formats are first converted.
class Pictures {
 public:
  explicit Pictures(const AVStream& stream);

  /// It lasts as long as the frame, and until the next call.
  Picture of(const AVFrame& frame);

 private:
  const AVFrame& as_planes(const AVFrame& frame);

  Orientation orientation_;
  Owned<SwsContext> converter_;
  Owned<AVFrame> converted_;
};

}  // namespace doppio::video::ffmpeg
