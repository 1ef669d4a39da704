#include "doppio/video/ffmpeg/index.h"

#include <algorithm>
#include <numeric>

namespace doppio::video::ffmpeg {
namespace {

struct Entry {
  PacketMark mark;
  int64_t shown;
  int flags;
  bool changes_parameters;

  bool is(int flag) const { return (flags & flag) != 0; }
};

std::vector<Entry> read_entries(Demuxer& demuxer) {
  std::vector<Entry> entries;
  while (const AVPacket* packet = demuxer.next()) {
    entries.push_back({PacketMark::of(*packet), packet->pts, packet->flags,
                       av_packet_get_side_data(packet, AV_PKT_DATA_NEW_EXTRADATA, nullptr) != nullptr});
  }
  if (!entries.empty() && entries.back().is(AV_PKT_FLAG_CORRUPT)) entries.pop_back();  // cut off
  return entries;
}

bool has_a_frame_per_packet(AVCodecID codec, std::span<const Entry> entries) {
  constexpr int kLargestEmptyFrame = 7;
  if (codec == AV_CODEC_ID_MPEG4)
    return std::ranges::all_of(entries, [](const Entry& entry) { return entry.mark.size > kLargestEmptyFrame; });
  const AVCodecDescriptor* const known = avcodec_descriptor_get(codec);
  return codec == AV_CODEC_ID_H264 || codec == AV_CODEC_ID_HEVC || codec == AV_CODEC_ID_VP9 ||
         codec == AV_CODEC_ID_AV1 || (known != nullptr && (known->props & AV_CODEC_PROP_INTRA_ONLY) != 0);
}

/// By their timestamps, unless those are missing or start again.
std::vector<int64_t> in_shown_order(std::span<const Entry> entries) {
  constexpr int64_t kFarthestReordering = 32;
  std::vector<int64_t> stored(entries.size());
  std::ranges::iota(stored, 0);
  std::vector<int64_t> shown = stored;
  const auto time = [&](int64_t packet) { return entries[packet].shown; };
  std::ranges::sort(shown, {}, time);
  const bool usable =
      time(shown[0]) != AV_NOPTS_VALUE && std::ranges::adjacent_find(shown, {}, time) == shown.end() &&
      std::ranges::all_of(stored, [&](int64_t i) { return std::abs(shown[i] - i) <= kFarthestReordering; });
  return usable ? shown : stored;
}

}  // namespace

Index::Index(Demuxer& demuxer) {
  const std::vector<Entry> entries = read_entries(demuxer);
  packets = std::ssize(entries);
  require(packets > 0, "it has no frames");
  if (!entries[0].is(AV_PKT_FLAG_KEY) || !has_a_frame_per_packet(demuxer.stream().codecpar->codec_id, entries)) return;
  const std::vector<int64_t> order = in_shown_order(entries);
  // What is shown before the first key frame may lack the frames that it refers to.
  if (!std::all_of(order.begin(), std::ranges::find(order, 0),
                   [&](int64_t packet) { return entries[packet].is(AV_PKT_FLAG_DISCARD); }))
    return;
  reorders = !std::ranges::is_sorted(order);
  // New parameters come only once, so nothing may be passed over.
  const bool seekable = std::ranges::none_of(entries, &Entry::changes_parameters);
  frame_of.assign(packets, -1);
  for (const int64_t packet : order) {
    const Entry& entry = entries[packet];
    if (packet == 0 || (seekable && entry.is(AV_PKT_FLAG_KEY)))
      keys.push_back({packet, std::ssize(packet_of), entry.mark});
    if (entry.is(AV_PKT_FLAG_DISCARD)) continue;
    frame_of[packet] = std::ssize(packet_of);
    packet_of.push_back(packet);
  }
}

const Index::Key& Index::key_for(int64_t frame) const {
  return *std::prev(std::ranges::upper_bound(keys, frame, {}, &Key::frame));
}

}  // namespace doppio::video::ffmpeg
