#include "doppio/video/loader.h"

#include <map>
#include "doppio/base/check.h"

namespace doppio::video {
namespace {

/// Puts decoded frames into all the views that show them.
class Canvas {
 public:
  Canvas(const Loader& loader, const Draws& draws) : loader_(loader), draws_(draws) {
    const int64_t stride =
        loader.largest_stride > 0 ? 1 + draws.below(loader.largest_stride, Draws::kStride) : loader.stride;
    const Dims area{loader.framing.crop.height, loader.framing.crop.width};
    if (loader.wants_rgb) {
      pixels = Tensor::empty(Dims{loader.views(), 3, loader.length} + area, DType::UInt8);
      for (int64_t i = 0; i < loader.length; ++i) steps_.emplace_back(i * stride, pixels.View::select(2, i));
    }
    if (loader.wants_flow) {
      const std::vector<int64_t> frames = loader.flow.frames();
      flow_frames = Tensor::empty(Dims{loader.views(), std::ssize(frames), 3} + area, DType::UInt8);
      for (int64_t i = 0; i < std::ssize(frames); ++i) steps_.emplace_back(frames[i], flow_frames.View::select(1, i));
    }
  }

  std::vector<int64_t> choose(int64_t count, int64_t recorded_start) {
    starts =
        loader_.timing.starts(count, std::ranges::max(steps_, {}, &Step::offset).offset + 1, recorded_start, draws_);
    scaled_.reset();
    uses_.clear();
    for (int64_t clip = 0; clip < std::ssize(starts); ++clip) {
      for (const Step& step : steps_) uses_[(starts[clip] + step.offset) % count].emplace_back(clip, &step);
    }
    std::vector<int64_t> frames;
    frames.reserve(uses_.size());
    for (const auto& [frame, uses] : uses_) frames.push_back(frame);
    return frames;
  }

  void draw(int64_t frame, const Picture& picture) {
    const Framing& framing = loader_.framing;
    // A video may change its size.
    if (!scaled_) scaled_ = framing.scaled(picture.upright_size(), draws_);
    for (const auto& [clip, step] : uses_.at(frame)) {
      for (int64_t crop = 0; crop < framing.crops(); ++crop) {
        const View image = step->images.select(0, clip * framing.crops() + crop);
        resample(picture, framing.crop_of(*scaled_, clip, crop, draws_), image.raw<uint8_t>(), image.strides()[0]);
      }
    }
  }

  Tensor pixels;
  Tensor flow_frames;
  std::vector<int64_t> starts;

 private:
  struct Step {
    Step(int64_t from_start, const View& by_view) : offset(from_start), images(by_view) {}
    int64_t offset;
    View images;  ///< (view, 3, height, width)
  };

  const Loader& loader_;
  const Draws& draws_;
  std::vector<Step> steps_;
  /// The clips and steps of each frame.
  std::map<int64_t, std::vector<std::pair<int64_t, const Step*>>> uses_;
  std::optional<Size> scaled_;
};

Picture raw_picture(const View& image) {
  const int64_t channels = image.rank() == 3 ? image.size(2) : 1;
  require(image.rank() <= 3 && image.count() > 0 && (channels == 1 || channels == 3),
          "a raw image must have 1 or 3 channels, got {}", image);
  Picture picture{{image.size(0), image.size(1)}, channels == 1 ? Picture::Model::Grey : Picture::Model::RGB};
  for (int64_t c = 0; c < channels; ++c) picture.planes[c] = {image.raw<uint8_t>() + c, image.strides()[0], channels};
  return picture;
}

void paint(Canvas& canvas, const Loader& loader, const VideoRecord& record, const Files& files) {
  const auto choose = [&](int64_t count) { return canvas.choose(count, record.start_frame.value_or(0)); };
  const auto draw = [&](int64_t frame, const Picture& picture) { canvas.draw(frame, picture); };
  if (loader.holds_images && record.media.dtype() == DType::UInt8 && record.media.rank() > 1)
    return draw(choose(1)[0], raw_picture(record.media));
  const std::string_view contents = record.contents();
  constexpr size_t kLongestPath = 4096;
  const bool looks_like_path = contents.size() < kLongestPath && !contents.contains('\0');
  require(looks_like_path || !loader.holds_paths, "it holds no path, but use_local_file is set");
  try {
    if (!loader.holds_paths) return decoder_module().decode(contents, {choose, draw});
    const formats::InputFile file(files.resolve(contents));
    decoder_module().decode(&file, {choose, draw});
  } catch (const std::exception&) {
    if (loader.holds_paths) rethrow_at(contents);
    rethrow_with(looks_like_path ? "; if it is a path, set use_local_file" : "");
  }
}

Tensor labels_of(const Loader& loader, const std::vector<int32_t>& labels) {
  if (!loader.multi_label) {
    require(!labels.empty(), "it has no label");
    return Tensor::full({loader.views()}, labels[0], DType::Int32);
  }
  std::vector<int32_t> marks(loader.classes);
  for (const int32_t label : labels) {
    require(label >= 0 && label < loader.classes, "label {} is out of range for {} classes", label, loader.classes);
    marks[label] = 1;
  }
  return Tensor::of(marks).expand({loader.views(), loader.classes}).contiguous();
}

}  // namespace

std::vector<Tensor> Loader::load(const VideoRecord& record, const Files& files, const Draws& draws) const {
  require(record.start_frame || timing.start != Timing::kRecorded, "it has no start frame");
  require(record.id || !wants_ids, "it has no id");
  std::vector<Tensor> parts(kParts);
  parts[kLabels] = labels_of(*this, record.labels);
  if (wants_ids) parts[kIds] = Tensor::full({views()}, *record.id, DType::Int64);
  Canvas canvas(*this, draws);
  paint(canvas, *this, record, files);
  parts[kStarts] = Tensor::empty({views()}, DType::Int32);
  parts[kPixels] = canvas.pixels;
  if (wants_rgb) parts[kMatrices] = Tensor::empty({views(), 3, 4}, DType::Float32);
  if (wants_flow)
    parts[kFlow] =
        Tensor::empty({views(), flow.channels(), flow.length, framing.crop.height, framing.crop.width}, DType::Float32);
  for (int64_t view = 0; view < views(); ++view) {
    parts[kStarts].raw<int32_t>()[view] = static_cast<int32_t>(canvas.starts[view / framing.crops()]);
    if (wants_rgb)
      colours.write_matrix(parts[kMatrices].select(0, view).raw<float>(), canvas.pixels.select(0, view), draws, view);
    if (wants_flow) flow.compute(parts[kFlow].select(0, view), canvas.flow_frames.select(0, view));
  }
  return parts;
}

}  // namespace doppio::video
