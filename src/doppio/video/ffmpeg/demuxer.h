#pragma once

#include "doppio/video/ffmpeg/library.h"
#include "doppio/video/modules.h"

namespace doppio::video::ffmpeg {

/// What tells a packet from the others of its stream.
struct PacketMark {
  int64_t position;
  int64_t time;  ///< to seek to
  int size;

  static PacketMark of(const AVPacket& packet) {
    return {packet.pos, packet.dts != AV_NOPTS_VALUE ? packet.dts : packet.pts, packet.size};
  }
  bool operator==(const PacketMark&) const = default;
};

/// The packets of the first video stream, numbered from 0. FFmpeg sees only the given bytes, and can open nothing.
class Demuxer {
 public:
  explicit Demuxer(const Media& media) : media_(media) { open(); }
  Demuxer(const Demuxer&) = delete;
  Demuxer& operator=(const Demuxer&) = delete;

  const AVStream& stream() const { return *format_->streams[stream_]; }
  /// The number of the packet that comes next.
  int64_t position() const { return position_; }
  /// Null at the end. It lasts until the next call.
  AVPacket* next();
  /// Makes a packet come next: by seeking if that lands on its mark, and otherwise by reading from the start.
  void go_to(int64_t position, const PacketMark& mark);

 private:
  void open();
  bool try_seeking(const PacketMark& mark);
  int64_t size() const;
  int read(uint8_t* buffer, int bytes) noexcept;
  int64_t seek(int64_t offset, int whence) noexcept;
  /// Throws what reading the bytes threw.
  int checked(int status);

  Media media_;
  int64_t offset_ = 0;
  std::exception_ptr failure_;
  Owned<AVIOContext> input_;
  Owned<AVFormatContext> format_;
  Owned<AVPacket> packet_{allocated(av_packet_alloc())};
  int stream_ = -1;
  int64_t position_ = 0;
  bool holds_next_ = false;
};

}  // namespace doppio::video::ffmpeg
