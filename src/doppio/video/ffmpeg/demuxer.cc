#include "doppio/video/ffmpeg/demuxer.h"

extern "C" {
#include <libavutil/avstring.h>
}

#include <cstring>

#include "doppio/base/integers.h"
#include "doppio/base/interrupt.h"

namespace doppio::video::ffmpeg {
namespace {

/// Those that hold their own data. Playlists and their kin would name other files or addresses.
constexpr auto kFormats =
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,nut,mxf,dv,ivf,obu,h264,hevc,m4v,mjpeg,mpegvideo,yuv4mpegpipe,gif,apng,"
    "jpeg_pipe,png_pipe,bmp_pipe,webp_pipe,tiff_pipe,ppm_pipe,pgm_pipe";

constexpr int kBufferBytes = 32 * kKiB;

int first_video_stream(const AVFormatContext& format) {
  for (const AVStream* stream : std::span(format.streams, format.nb_streams)) {
    const bool is_cover = (stream->disposition & AV_DISPOSITION_ATTACHED_PIC) != 0;
    if (stream->codecpar->codec_type == AVMEDIA_TYPE_VIDEO && stream->codecpar->codec_id != AV_CODEC_ID_NONE &&
        !is_cover)
      return stream->index;
  }
  return -1;
}

}  // namespace

int64_t Demuxer::size() const {
  const auto* const bytes = std::get_if<std::string_view>(&media_);
  return bytes != nullptr ? std::ssize(*bytes) : (*std::get_if<const formats::InputFile*>(&media_))->size();
}

int Demuxer::read(uint8_t* buffer, int bytes) noexcept {
  try {
    const int64_t count = std::min<int64_t>(bytes, size() - offset_);
    if (count <= 0) return AVERROR_EOF;
    if (const auto* const whole = std::get_if<std::string_view>(&media_)) {
      std::memcpy(buffer, whole->data() + offset_, count);
    } else {
      std::get<const formats::InputFile*>(media_)->read(buffer, offset_, count);
    }
    offset_ += count;
    return static_cast<int>(count);
  } catch (...) {
    failure_ = std::current_exception();
    return AVERROR(EIO);
  }
}

int64_t Demuxer::seek(int64_t offset, int whence) noexcept {
  if (whence == AVSEEK_SIZE) return size();
  const int64_t target = offset + (whence == SEEK_END ? size() : whence == SEEK_CUR ? offset_ : 0);
  return target < 0 ? AVERROR(EINVAL) : offset_ = target;
}

int Demuxer::checked(int status) {
  if (failure_) std::rethrow_exception(failure_);
  return status;
}

void Demuxer::open() {
  format_.reset();
  offset_ = position_ = 0;
  holds_next_ = false;
  const auto reading = [](void* self, uint8_t* buffer, int bytes) {
    return static_cast<Demuxer*>(self)->read(buffer, bytes);
  };
  const auto seeking = [](void* self, int64_t offset, int whence) {
    return static_cast<Demuxer*>(self)->seek(offset, whence);
  };
  input_.reset(allocated(avio_alloc_context(static_cast<uint8_t*>(allocated(av_malloc(kBufferBytes))), kBufferBytes, 0,
                                            this, reading, nullptr, seeking)));
  const AVInputFormat* kind = nullptr;
  require(checked(av_probe_input_buffer2(input_.get(), &kind, "", nullptr, 0, 0)) >= 0, "it is not a video");
  require(av_match_list(kind->name, kFormats, ',') > 0, "it is not a video that holds its own frames, but {}",
          kind->name);

  AVFormatContext* format = allocated(avformat_alloc_context());
  format->pb = input_.get();
  // Guessed timestamps would hide that the order of the frames is not known.
  format->flags |= AVFMT_FLAG_NOFILLIN;
  format->io_open = [](AVFormatContext*, AVIOContext**, const char*, int, AVDictionary**) { return AVERROR(EPERM); };
  check(checked(avformat_open_input(&format, "", kind, nullptr)), "it is damaged, or cut off before its index");
  format_.reset(format);
  // This decodes frames, so it is only for formats without a list of their streams.
  if (first_video_stream(*format) < 0) checked(avformat_find_stream_info(format, nullptr));
  stream_ = first_video_stream(*format);
  require(stream_ >= 0, "it has no video stream");
  for (AVStream* other : std::span(format->streams, format->nb_streams))
    other->discard = other->index == stream_ ? AVDISCARD_DEFAULT : AVDISCARD_ALL;
}

AVPacket* Demuxer::next() {
  while (!std::exchange(holds_next_, false)) {
    poll_interrupt();
    av_packet_unref(packet_.get());
    const int status = checked(av_read_frame(format_.get(), packet_.get()));
    // A file that was cut off ends where its data does.
    if (status == AVERROR_EOF || (status < 0 && avio_feof(input_.get()) != 0)) return nullptr;
    check(status, "it is damaged");
    holds_next_ = packet_->stream_index == stream_ && packet_->size > 0;
  }
  ++position_;
  return packet_.get();
}

bool Demuxer::try_seeking(const PacketMark& mark) {
  if (mark.position < 0 || mark.time == AV_NOPTS_VALUE) return false;
  holds_next_ = false;
  if (checked(av_seek_frame(format_.get(), stream_, mark.time, AVSEEK_FLAG_BACKWARD)) < 0) return false;
  for (const AVPacket* packet = next(); packet != nullptr && packet->pos <= mark.position; packet = next()) {
    if (PacketMark::of(*packet) == mark) return holds_next_ = true;
  }
  return false;
}

void Demuxer::go_to(int64_t position, const PacketMark& mark) {
  constexpr int64_t kWorthSeeking = 64;
  if (position < position_ || position > position_ + kWorthSeeking) {
    if (position > kWorthSeeking && try_seeking(mark)) {
      position_ = position;
      return;
    }
    open();
  }
  while (position_ < position) require(next() != nullptr, "it changed while it was read");
}

}  // namespace doppio::video::ffmpeg
