#pragma once

#include "doppio/video/ffmpeg/demuxer.h"

namespace doppio::video::ffmpeg {

/// What a video's packets say about its frames, without decoding any. No header is believed.
struct Index {
  /// Reads all the packets.
  explicit Index(Demuxer& demuxer);

  struct Key {
    int64_t packet;
    /// The first frame that decoding from there gives.
    int64_t frame;
    PacketMark mark;
  };

  /// The last place from which a frame can be decoded.
  const Key& key_for(int64_t frame) const;

  int64_t packets = 0;
  /// The packet of each frame. Empty if only decoding can tell.
  std::vector<int64_t> packet_of;
  /// The frame of each packet, or -1 for those that an edit list hides.
  std::vector<int64_t> frame_of;
  /// Whether the timestamps reorder the frames. If they do not, they may be missing or made up.
  bool reorders = false;
  std::vector<Key> keys;
};

}  // namespace doppio::video::ffmpeg
