#include "doppio/video/modules.h"

#include "doppio/base/module.h"

namespace doppio::video {

const DecoderModule& decoder_module() {
  static const auto& module = *static_cast<const DecoderModule*>(
      load_module("libdoppio_ffmpeg.so",
                  "video needs the FFmpeg that doppio was built with (on Debian, install libavformat-dev and "
                  "libswscale-dev, before building if doppio comes from source)"));
  return module;
}

const FlowModule& flow_module() {
  static const auto& module = *static_cast<const FlowModule*>(
      load_module("libdoppio_opencv.so",
                  "optical flow needs the OpenCV that doppio was built with (on Debian, install libopencv-contrib-dev, "
                  "before building if doppio comes from source)"));
  return module;
}

}  // namespace doppio::video
