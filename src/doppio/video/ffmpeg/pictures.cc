#include "doppio/video/ffmpeg/pictures.h"

#include <cstring>

namespace doppio::video::ffmpeg {
namespace {

/// A display matrix takes (x, y) to (a x + c y, b x + d y). Other angles go to the nearest right angle.
Orientation orientation_of(const uint8_t* display_matrix) {
  int32_t matrix[5];
  std::memcpy(matrix, display_matrix, sizeof matrix);
  const int64_t a = matrix[0], b = matrix[1], c = matrix[3], d = matrix[4];
  return std::abs(b) > std::abs(a) ? Orientation{true, b < 0, c < 0} : Orientation{false, d < 0, a < 0};
}

const uint8_t* display_matrix_of(const AVStream& stream) {
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 100)
  const AVPacketSideData* const found = av_packet_side_data_get(
      stream.codecpar->coded_side_data, stream.codecpar->nb_coded_side_data, AV_PKT_DATA_DISPLAYMATRIX);
  return found != nullptr ? found->data : nullptr;
#else
  return av_stream_get_side_data(&stream, AV_PKT_DATA_DISPLAYMATRIX, nullptr);
#endif
}

const AVPixFmtDescriptor& format_of(const AVFrame& frame) {
  return *av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame.format));
}

bool has_plain_samples(const AVPixFmtDescriptor& format) {
  const int bits = format.comp[0].depth;
  const auto is_plain = [&](const AVComponentDescriptor& part) {
    return part.depth == bits && part.shift == 0 && (bits == 8 || (part.step | part.offset) % 2 == 0);
  };
  return (format.flags & ~uint64_t{AV_PIX_FMT_FLAG_PLANAR | AV_PIX_FMT_FLAG_RGB | AV_PIX_FMT_FLAG_ALPHA}) == 0 &&
         bits >= 8 && bits <= 16 && std::ranges::all_of(std::span(format.comp, format.nb_components), is_plain);
}

/// A video that does not say is BT.601, as it is for FFmpeg.
std::pair<float, float> luma_shares(AVColorSpace space) {
  switch (space) {
    case AVCOL_SPC_BT709: return {0.2126F, 0.0722F};
    case AVCOL_SPC_BT2020_NCL:
    case AVCOL_SPC_BT2020_CL: return {0.2627F, 0.0593F};
    case AVCOL_SPC_SMPTE240M: return {0.212F, 0.087F};
    case AVCOL_SPC_FCC: return {0.30F, 0.11F};
    default: return {0.299F, 0.114F};
  }
}

}  // namespace

Pictures::Pictures(const AVStream& stream) {
  if (const uint8_t* matrix = display_matrix_of(stream)) orientation_ = orientation_of(matrix);
}

const AVFrame& Pictures::as_planes(const AVFrame& frame) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): frames belong to the decoder
  if (has_plain_samples(format_of(frame))) return frame;
  converter_.reset(sws_getCachedContext(converter_.release(), frame.width, frame.height,
                                        static_cast<AVPixelFormat>(frame.format), frame.width, frame.height,
                                        AV_PIX_FMT_RGB24, SWS_BILINEAR | SWS_ACCURATE_RND, nullptr, nullptr, nullptr));
  require(converter_ != nullptr, "its pixel format, {}, cannot be converted", format_of(frame).name);
  converted_.reset(allocated(av_frame_alloc()));
  check(sws_scale_frame(converter_.get(), converted_.get(), &frame), "its pixels cannot be converted");
  return *converted_;
}

Picture Pictures::of(const AVFrame& decoded) {
  const AVFrame& frame = as_planes(decoded);
  const AVPixFmtDescriptor& format = format_of(frame);
  Picture picture{.size = {frame.height, frame.width}, .bits = format.comp[0].depth, .orientation = orientation_};
  // A photograph has its own.
  if (const AVFrameSideData* own = av_frame_get_side_data(&decoded, AV_FRAME_DATA_DISPLAYMATRIX))
    picture.orientation = orientation_of(own->data);
  using Model = Picture::Model;
  picture.model = (format.flags & AV_PIX_FMT_FLAG_RGB) != 0 ? Model::RGB
                  : format.nb_components < 3                ? Model::Grey
                                                            : Model::YUV;
  for (int i = 0; i < (picture.model == Model::Grey ? 1 : 3); ++i) {
    const AVComponentDescriptor& part = format.comp[i];
    picture.planes[i] = {frame.data[part.plane] + part.offset, frame.linesize[part.plane],
                         part.step / (picture.bits > 8 ? 2 : 1)};
  }
  picture.full_range = picture.model == Model::YUV
                           ? frame.color_range == AVCOL_RANGE_JPEG || std::string_view(format.name).starts_with("yuvj")
                           : picture.model == Model::RGB || frame.color_range != AVCOL_RANGE_MPEG;
  std::tie(picture.red, picture.blue) = luma_shares(frame.colorspace);
  const AVChromaLocation site = frame.chroma_location;
  const bool centred = site == AVCHROMA_LOC_CENTER || site == AVCHROMA_LOC_TOP || site == AVCHROMA_LOC_BOTTOM;
  picture.chroma_x = {format.log2_chroma_w, centred ? 0.5F : 0};
  picture.chroma_y = {format.log2_chroma_h, site >= AVCHROMA_LOC_BOTTOMLEFT ? 1
                                            : site >= AVCHROMA_LOC_TOPLEFT  ? 0
                                                                            : 0.5F};
  return picture;
}

}  // namespace doppio::video::ffmpeg
