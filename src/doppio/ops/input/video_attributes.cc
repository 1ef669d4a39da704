#include "doppio/ops/input/video_attributes.h"

#include <cmath>

namespace doppio::ops {
namespace {

using namespace video;

constexpr int64_t kLongest = 1 << 14;

void bounded(Schema& s, std::string_view name, int64_t& field, int64_t least, int64_t most, std::string_view doc) {
  s.attribute(name, field, doc);
  require(s.documenting() || (field >= least && field <= most), "attribute \"{}\" must be from {} to {}, got {}", name,
          least, most, field);
}

/// Both sides from one attribute, unless they have their own.
Size describe_size(Schema& s, std::string_view both, std::string_view height, std::string_view width,
                   std::string_view doc) {
  int64_t side = 0;
  if (!both.empty()) bounded(s, both, side, 0, kLongest, doc);
  Size size{side, side};
  bounded(s, height, size.height, 0, kLongest, doc);
  bounded(s, width, size.width, 0, kLongest, doc);
  return size;
}

void describe_timing(Schema& s, Timing& timing) {
  bounded(s, "decode_type", timing.start, 0, Timing::kRecorded,
          "where a clip starts. 0: at random; 1: spread evenly; 2: at the record's start frame");
  bounded(s, "clip_per_video", timing.clips, 1, kLongest, "with decode_type=1, how many clips");
  s.attribute("clip_start_positions", timing.positions, "the first frame of each clip, instead").at_least(0);
  require(timing.positions.empty() || timing.start != Timing::kRecorded,
          "give clip_start_positions or decode_type=2, not both");
  require(timing.clips == 1 || !timing.positions.empty() || timing.start == Timing::kSpread,
          "several clips need decode_type=1");
  if (!timing.positions.empty()) timing.clips = std::ssize(timing.positions);
}

void describe_framing(Schema& s, Framing& framing) {
  bounded(s, "video_res_type", framing.resize, 0, Framing::kNative,
          "0: scale to scale_h x scale_w; 1: scale to cover the least size; 2: enlarge only to cover the crop");
  const Size exact = describe_size(s, "", "scale_h", "scale_w", "the scaled size");
  const Size least = describe_size(s, "short_edge", "height_min", "width_min", "the least size");
  s.attribute("jitter_scales", framing.short_edges, "short edges, of which each video gets one");
  const Size crop = framing.crop = describe_size(s, "crop_size", "crop_height", "crop_width", "the size of the result");
  s.attribute("random_crop", framing.random_crop, "crop anywhere, and not at the centre");
  s.attribute("random_mirror", framing.random_mirror, "mirror half of the clips");
  s.attribute("multi_crop", framing.multi_crop,
              "14 crops: the top row of three, the centre, the bottom row, then all mirrored");
  bounded(s, "crop_per_clip", framing.spread_crops, 1, kLongest, "so many crops along the longer side");
  if (s.documenting()) return;
  require(crop.height > 0 && crop.width > 0, "give crop_size, or crop_height and crop_width");
  require(framing.spread_crops == 1 || !(framing.random_crop || framing.multi_crop),
          "crop_per_clip needs random_crop=0, and no multi_crop");
  require(framing.short_edges.empty() || framing.resize == Framing::kCover, "jitter_scales needs video_res_type=1");
  for (const int64_t edge : framing.short_edges)
    require(edge >= std::max(crop.height, crop.width) && edge <= kLongest,
            "jitter_scales must be from the crop's size to {}, got {}", kLongest, edge);
  framing.target = framing.resize == Framing::kExact ? exact : least;
  require(framing.resize == Framing::kNative || !framing.short_edges.empty() ||
              (framing.target.height >= crop.height && framing.target.width >= crop.width),
          "{} must be at least the crop's {} x {}, got {} x {}",
          framing.resize == Framing::kExact ? "scale_h x scale_w" : "short_edge, or height_min x width_min,",
          crop.height, crop.width, framing.target.height, framing.target.width);
}

/// `values` comes with the defaults.
void describe_statistic(Schema& s, std::string_view single, std::string_view each, std::vector<float>& values,
                        std::string_view doc) {
  std::optional<float> all;
  std::vector<float> listed;
  s.attribute(each, listed, doc).attribute(single, all, "the same for every channel");
  if (listed.empty() && all) listed = {*all};
  if (listed.size() == 1) listed.resize(values.size(), listed[0]);
  require(listed.empty() || listed.size() == values.size(), "{} needs {} values, got {}", each, values.size(),
          listed.size());
  if (!listed.empty()) values = listed;
  for (const float value : values)
    require(std::isfinite(value) && (value > 0 || single.starts_with("mean")), "{} cannot be {}", single, value);
}

Normalisation rgb_statistics() { return {{110.201F, 100.64F, 95.9966F}, {58.1489F, 56.4701F, 55.3324F}}; }

void describe_rgb(Schema& s, Loader& loader) {
  bounded(s, "length_rgb", loader.length, 1, kLongest, "the frames of a clip");
  bounded(s, "sampling_rate_rgb", loader.stride, 1, kLongest, "take every so many frames");
  bounded(s, "random_sampling_rate", loader.largest_stride, 0, kLongest,
          "if positive, draw that stride from 1 to this");
  Colours& colours = loader.colours;
  colours.normalisation = rgb_statistics();
  describe_statistic(s, "mean_rgb", "mean_rgb_per_channel", colours.normalisation.mean,
                     "subtracted from values of 0 to 255; Kinetics' if absent");
  describe_statistic(s, "std_rgb", "std_rgb_per_channel", colours.normalisation.deviation,
                     "what the rest is divided by");
  s.attribute("color_jitter", colours.jitter, "change saturation, brightness and contrast, in a random order");
  s.attribute("img_saturation", colours.saturation, "by a factor within so much of 1");
  s.attribute("img_brightness", colours.brightness, "likewise").attribute("img_contrast", colours.contrast, "likewise");
  s.attribute("color_lighting", colours.lighting, "add a random colour, along ImageNet's principal components");
  s.attribute("color_lighting_std", colours.lighting_deviation, "its standard deviation");
  if (loader.framing.multi_crop) colours.jitter = colours.lighting = false;
}

void describe_flow(Schema& s, Flow& flow) {
  bounded(s, "length_of", flow.length, 1, kLongest, "the steps of a clip's optical flow");
  bounded(s, "sampling_rate_of", flow.stride, 1, kLongest, "the frames from one step to the next");
  bounded(s, "frame_gap_of", flow.gap, 1, kLongest / std::max<int64_t>(flow.length, 1), "the frames that a step spans");
  bounded(s, "flow_data_type", flow.extra, 0, Flow::kRgb,
          "what follows x and y. 0: nothing; 1: their magnitude; 2: grey; 3: RGB");
  s.attribute("flow_alg_type", flow.method, "0: Farneback; 3: dual TV-L1");
  s.attribute("do_flow_aggregation", flow.chained, "chain the flows between neighbouring frames across the gap");
  require(
      flow.method == static_cast<int>(FlowMethod::Farneback) || flow.method == static_cast<int>(FlowMethod::DualTVL1),
      "flow_alg_type must be 0 or 3, got {}", flow.method);
  const Normalisation extras[] = {{}, {{0.963986F}, {1.43588F}}, {{102.976F}, {55.3691F}}, rgb_statistics()};
  auto& [mean, deviation] = flow.normalisation = {{0.0046635F, 0.0046261F}, {0.972347F, 0.755146F}};
  std::ranges::copy(extras[flow.extra].mean, std::back_inserter(mean));
  std::ranges::copy(extras[flow.extra].deviation, std::back_inserter(deviation));
  describe_statistic(s, "mean_of", "mean_of_per_channel", mean, "subtracted from the flow's channels");
  describe_statistic(s, "std_of", "std_of_per_channel", deviation, "what the rest is divided by");
}

}  // namespace

void describe_loader(Schema& s, Loader& loader) {
  s.attribute("use_local_file", loader.holds_paths, "the records hold paths, and not the videos themselves");
  s.attribute("image_as_input", loader.holds_images,
              "they hold images: encoded, or uint8 (height, width, 1 or 3 channels)");
  s.attribute("get_rgb", loader.wants_rgb, "give the clips");
  s.attribute("get_optical_flow", loader.wants_flow, "give their optical flow");
  s.attribute("get_video_id", loader.wants_ids, "give the records' ids");
  s.attribute("do_multi_label", loader.multi_label, "give a row of 0 and 1 for the labels, and not the first");
  bounded(s, "num_of_class", loader.classes, loader.multi_label ? 1 : 0, INT32_MAX, "the length of that row");
  require(loader.wants_rgb || loader.wants_flow, "give get_rgb or get_optical_flow");
  describe_timing(s, loader.timing);
  describe_framing(s, loader.framing);
  if (loader.wants_rgb) describe_rgb(s, loader);
  if (loader.wants_flow || s.documenting()) describe_flow(s, loader.flow);
}

}  // namespace doppio::ops
