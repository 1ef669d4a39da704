#include "doppio/base/integers.h"
#include "doppio/base/parallel.h"
#include "doppio/op/registry.h"
#include "doppio/ops/input/colours.kernel.h"
#include "doppio/ops/input/prefetching.h"
#include "doppio/ops/input/video_attributes.h"

namespace doppio::ops {
namespace {

using video::Loader;

struct VideoInput {
  static constexpr auto doc =
      "Clips of a reader's next videos, by video, clip and crop. The outputs, of those that are asked for: RGB "
      "(N, 3, time, height, width), optical flow, labels, int64 ids, start frames, and the reasons for skipped videos.";
  Prefetching prefetching;
  Loader loader;
  input::Prefetcher::Options options{.threads = 4};
  bool wants_starts = false;
  std::vector<Loader::Part> parts;

  void describe(Schema& s) {
    constexpr int64_t kMostThreads = 1024;
    prefetching.describe(s.random());
    s.attribute("batch_size", options.batch, "the videos of a batch").required().at_least(1);
    s.attribute("num_decode_threads", options.threads, "how many videos are decoded at once").at_least(1);
    s.attribute("skip_bad_videos", options.skip_bad, "leave out a video that cannot be read, instead of failing");
    s.attribute("get_start_frame", wants_starts, "give the first frame of each clip");
    describe_loader(s, loader);
    require(options.batch <= Prefetching::kLargestBatch && options.threads <= kMostThreads,
            "batch_size must be at most {}, and num_decode_threads {}", Prefetching::kLargestBatch, kMostThreads);
    for (const auto& [wanted, part] : {std::pair(loader.wants_rgb, Loader::kPixels),
                                       {loader.wants_flow, Loader::kFlow},
                                       {true, Loader::kLabels},
                                       {loader.wants_ids, Loader::kIds},
                                       {wants_starts, Loader::kStarts}}) {
      if (wanted) parts.push_back(part);
    }
    s.output("outputs").view();
    s.documenting() ? s.repeated() : s.repeated(parts.size() + (options.skip_bad ? 1 : 0));
  }

  /// It does not depend on the threads, or neither would the records that each of two operators gets from one reader.
  int64_t videos_ahead() const {
    const int64_t frames = 3 * loader.length + 4 * loader.flow.channels() * loader.flow.length;
    const int64_t bytes =
        checked_count({loader.views(), frames, loader.framing.crop.height, loader.framing.crop.width});
    return std::max(options.batch, std::min<int64_t>(256 * kMiB / bytes, 64));
  }

  input::Prefetcher::Decode start(Context& ctx) const {
    // A missing library is no fault of any record.
    video::decoder_module();
    if (loader.wants_flow) video::flow_module();
    return [loader = loader, files = ctx.files(), key = ctx.random().key](const formats::Record& record,
                                                                          int64_t serial) {
      return loader.load(video::VideoRecord(record.value), files, video::Draws({key, static_cast<uint64_t>(serial)}));
    };
  }

  void run(Context& ctx, Outputs outputs) {
    const SerialScope alone;  // the pool's threads would spin on the cores that decode
    options.ahead = videos_ahead();
    const input::Prefetcher::Batch batch = prefetching.next(ctx, options, [&] { return start(ctx); });
    const auto joined = [&](Loader::Part part) {
      if (batch.items.empty()) return Tensor::empty({0}, DType::Float32, ctx.target().device);
      const Tensor stacked = input::stack(batch.items, part, ctx.target().device);
      return stacked.reshape(Dims{stacked.size(0) * stacked.size(1)} + stacked.shape().from(2));
    };
    std::ranges::transform(parts, outputs.begin(), joined);
    if (options.skip_bad) outputs.back() = Tensor::of(batch.skipped);
    if (!loader.wants_rgb || batch.items.empty()) return;
    const Tensor pixels = ctx.reading(outputs[0]);
    outputs[0] = ctx.writing(Tensor::empty(pixels.shape(), DType::Float32, pixels.device()));
    ctx.launch(MixColoursKernel{outputs[0], pixels, ctx.reading(joined(Loader::kMatrices))});
  }
};

}  // namespace

void register_video(Registry& registry) { registry.add<VideoInput>("VideoInput"); }

}  // namespace doppio::ops
