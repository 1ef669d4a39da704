// Frames come the quick way, by seeking and passing over what is not needed, as long as the decoder bears out the
// index. Otherwise they are counted by decoding them all.
#include <algorithm>

#include "doppio/base/lru_cache.h"
#include "doppio/video/ffmpeg/index.h"
#include "doppio/video/ffmpeg/pictures.h"

namespace doppio::video::ffmpeg {
namespace {

class Decoder {
 public:
  explicit Decoder(const AVCodecParameters& parameters) {
    const AVCodec* const kind = avcodec_find_decoder(parameters.codec_id);
    require(kind != nullptr, "this FFmpeg cannot decode {}", avcodec_get_name(parameters.codec_id));
    codec_.reset(allocated(avcodec_alloc_context3(kind)));
    check(avcodec_parameters_to_context(codec_.get(), &parameters), "its parameters are damaged");
    codec_->thread_count = 1;
    // Otherwise the decoder guesses how far frames are reordered, and drops some while it learns.
    if (parameters.codec_id == AV_CODEC_ID_H264) codec_->strict_std_compliance = FF_COMPLIANCE_STRICT;
    check(avcodec_open2(codec_.get(), kind, nullptr), "its decoder cannot start");
  }

  /// Whether the frames that the decoder calls non-reference truly are. In HEVC a higher layer may refer to them.
  bool can_pass_over() const {
    constexpr int kLayersByte = 21;
    if (codec_->codec_id != AV_CODEC_ID_HEVC) return true;
    return codec_->extradata_size > kLayersByte && codec_->extradata[0] == 1 &&
           (codec_->extradata[kLayersByte] >> 3 & 7) == 1;
  }

  /// Calls `use` for the frames that are then ready, whose `pts` is their packet's number. A null packet drains them.
  /// False if the data is damaged.
  bool feed(AVPacket* packet, int64_t number, bool wanted, FunctionRef<void(const AVFrame&)> use) {
    codec_->skip_frame = wanted ? AVDISCARD_DEFAULT : AVDISCARD_NONREF;
    if (packet != nullptr) packet->pts = packet->dts = number;
    int status = avcodec_send_packet(codec_.get(), packet);
    bool whole = true;
    while (status >= 0 && (status = avcodec_receive_frame(codec_.get(), frame_.get())) >= 0) {
      whole &= frame_->decode_error_flags == 0 && (frame_->flags & AV_FRAME_FLAG_CORRUPT) == 0;
      if (whole) use(*frame_);
    }
    if (status == AVERROR(ENOMEM)) check(status, "");
    if (packet == nullptr) avcodec_flush_buffers(codec_.get());
    return whole && (status == AVERROR(EAGAIN) || status == AVERROR_EOF);
  }

 private:
  Owned<AVCodecContext> codec_;
  Owned<AVFrame> frame_{allocated(av_frame_alloc())};
};

using UseFrame = FunctionRef<void(int64_t, const AVFrame&)>;

/// Decodes frames that all follow from one key frame. False if the decoder does not give what the index says.
bool try_run(Demuxer& demuxer, Decoder& decoder, const Index& index, std::span<const int64_t> frames, UseFrame use) {
  const Index::Key& key = index.key_for(frames[0]);
  int64_t last_packet = 0;
  for (const int64_t frame : frames) last_packet = std::max(last_packet, index.packet_of[frame]);
  const bool passes_over = index.reorders && decoder.can_pass_over();
  size_t found = 0;
  int64_t previous = key.frame - 1;
  bool as_expected = true;
  const auto take = [&](const AVFrame& decoded) {
    const int64_t frame = decoded.pts >= 0 && decoded.pts < index.packets ? index.frame_of[decoded.pts] : -1;
    if (frame >= 0 && frame < key.frame && previous < key.frame) return;  // it leads the key frame
    as_expected &= index.reorders ? frame > previous : frame == previous + 1 && decoded.pict_type != AV_PICTURE_TYPE_B;
    previous = frame;
    if (as_expected && found < frames.size() && frame == frames[found]) use(frames[found++], decoded);
  };
  // Without timestamps, only the frame after the last shows that none should have come before it.
  if (!index.reorders) last_packet = std::min(last_packet + 1, index.packets - 1);
  demuxer.go_to(key.packet, key.mark);
  for (int64_t number = key.packet; number <= last_packet && as_expected; ++number) {
    AVPacket* const packet = demuxer.next();
    const bool wanted = !passes_over || std::ranges::binary_search(frames, index.frame_of[number]);
    as_expected &= packet != nullptr && decoder.feed(packet, number, wanted, take);
  }
  const bool drained = decoder.feed(nullptr, 0, true, take);
  return drained && as_expected && found == frames.size();
}

bool try_quickly(Demuxer& demuxer, const Index& index, std::span<const int64_t> frames, UseFrame use) {
  Decoder decoder(*demuxer.stream().codecpar);
  for (size_t begin = 0, end = 1; begin < frames.size(); begin = end++) {
    // A run goes on through key frames that it reaches anyway.
    while (end < frames.size() && index.key_for(frames[end]).frame <= frames[end - 1] + 2) ++end;
    if (!try_run(demuxer, decoder, index, frames.subspan(begin, end - begin), use)) return false;
  }
  return true;
}

/// Decodes from the start until frame `last`, and returns how many there were.
int64_t decode_in_order(const Media& media, int64_t packets, int64_t last, UseFrame use) {
  Demuxer demuxer(media);
  Decoder decoder(*demuxer.stream().codecpar);
  int64_t count = 0;
  const auto take = [&](const AVFrame& frame) { use(count++, frame); };
  for (int64_t number = 0; number <= packets && count <= last; ++number) {
    // A recording may begin between key frames.
    const bool whole = decoder.feed(number < packets ? demuxer.next() : nullptr, number, true, take);
    require(whole || (count == 0 && number < packets), "it is damaged near frame {}", count);
  }
  require(count > 0, "none of its frames can be decoded");
  return count;
}

std::shared_ptr<const Index> index_of(const Media& media, Demuxer& demuxer) {
  // Reading a long video costs more than decoding a clip of it.
  static auto& recent = *new LruCache<std::string, Index>(64);
  const auto scan = [&] { return std::make_shared<const Index>(demuxer); };
  const auto* const file = std::get_if<const formats::InputFile*>(&media);
  return file != nullptr ? recent.get((*file)->identity(), scan) : scan();
}

void decode(const Media& media, const FrameRequest& request) {
  [[maybe_unused]] static const bool kQuiet = (av_log_set_level(AV_LOG_PANIC), true);
  Demuxer demuxer(media);
  const std::shared_ptr<const Index> index = index_of(media, demuxer);
  Pictures pictures(demuxer.stream());
  const auto use = [&](int64_t number, const AVFrame& frame) { request.use(number, pictures.of(frame)); };
  if (!index->packet_of.empty() && try_quickly(demuxer, *index, request.choose(std::ssize(index->packet_of)), use))
    return;
  const std::vector<int64_t> frames =
      request.choose(decode_in_order(media, index->packets, INT64_MAX, [](int64_t, const AVFrame&) {}));
  decode_in_order(media, index->packets, frames.back(), [&](int64_t number, const AVFrame& frame) {
    if (std::ranges::binary_search(frames, number)) use(number, frame);
  });
}

}  // namespace
}  // namespace doppio::video::ffmpeg

extern "C" const doppio::video::DecoderModule doppio_module{doppio::video::ffmpeg::decode};
