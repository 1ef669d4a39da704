#include "doppio/video/modules.h"

#include "doppio/base/module.h"

namespace doppio::video {

const DecoderModule& decoder_module() {
  static const auto& module = *static_cast<const DecoderModule*>(
      load_module("libdoppio_ffmpeg.so",
                  "video needs FFmpeg's libraries (on Debian, build with libavformat-dev and libswscale-dev)"));
  return module;
}

const FlowModule& flow_module() {
  static const auto& module = *static_cast<const FlowModule*>(load_module(
      "libdoppio_opencv.so", "optical flow needs OpenCV with optflow (on Debian, build with libopencv-contrib-dev)"));
  return module;
}

}  // namespace doppio::video
