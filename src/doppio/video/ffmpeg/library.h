#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/pixdesc.h>
#include <libswscale/swscale.h>
}

#include <memory>

#include <algorithm>
#include <span>
#include <utility>
#include "doppio/base/check.h"

namespace doppio::video::ffmpeg {

inline int check(int status, std::string_view failure) {
  if (status == AVERROR(ENOMEM)) throw OutOfMemory("FFmpeg ran out of memory");
  char reason[AV_ERROR_MAX_STRING_SIZE];
  if (status < 0) fail("{}: {}", failure, av_make_error_string(reason, sizeof reason, status));
  return status;
}

template <class T>
T* allocated(T* object) {
  if (object == nullptr) throw OutOfMemory("FFmpeg ran out of memory");
  return object;
}

struct Free {
  void operator()(AVFormatContext* format) const { avformat_close_input(&format); }
  void operator()(AVCodecContext* codec) const { avcodec_free_context(&codec); }
  void operator()(AVPacket* packet) const { av_packet_free(&packet); }
  void operator()(AVFrame* frame) const { av_frame_free(&frame); }
  void operator()(SwsContext* converter) const { sws_freeContext(converter); }
  void operator()(AVIOContext* input) const {
    av_freep(static_cast<void*>(&input->buffer));
    avio_context_free(&input);
  }
};

template <class T>
using Owned = std::unique_ptr<T, Free>;

}  // namespace doppio::video::ffmpeg
