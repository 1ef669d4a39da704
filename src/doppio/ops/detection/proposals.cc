#include "doppio/op/registry.h"
#include "doppio/ops/detection/counted.h"
#include "doppio/ops/detection/proposals.kernel.h"
#include "doppio/tensor/copy.h"

namespace doppio::ops {
namespace {

struct CodingAttributes {
  BoxCoding coding;
  bool plus_one = true;
  int64_t lowest_angle = -90;
  int64_t highest_angle = 90;

  void describe_coding(Schema& s) {
    coding.one = describe_plus_one(s, plus_one);
    s.attribute("angle_bound_on", coding.bounds_angle, "turn an angle that is out of bounds by their distance");
    s.attribute("angle_bound_lo", lowest_angle, "in degrees").at_least(INT32_MIN);
    s.attribute("angle_bound_hi", highest_angle, "a multiple of 180 above that").at_least(INT32_MIN);
    s.attribute("clip_angle_thresh", coding.clipped_angle,
                "rotated boxes that are turned by no more are clipped to the image");
    coding.lowest_angle = static_cast<float>(lowest_angle);
    coding.highest_angle = static_cast<float>(highest_angle);
  }
  void check_angles() const {
    require(!coding.bounds_angle || (highest_angle > lowest_angle && highest_angle <= INT32_MAX &&
                                     (highest_angle - lowest_angle) % 180 == 0),
            "the angle's bounds, {} and {}, must be a multiple of 180 apart", lowest_angle, highest_angle);
  }
};

struct GenerateProposals : CodingAttributes {
  static constexpr auto doc =
      "For each image, decodes the best-scored anchors, drops the small ones, and suppresses those that overlap. "
      "A region is its image's index and a box. Anchors of five numbers are rotated boxes.";
  static constexpr bool kReadsCount = false, kMakesCount = true;
  float spatial_scale = 1.0F / 16;
  int64_t candidates = 6000;
  int64_t most_kept = 300;
  float threshold = 0.7F;
  float least_size = 16;

  void describe(Schema& s, bool bound) {
    s.takes(Types<float>{})
        .input("scores")
        .strided()
        .input("deltas")
        .strided()
        .input("im_info")
        .input("anchors")
        .weight();
    s.output("regions").bound(bound).output("region_scores").bound(bound);
    s.attribute("spatial_scale", spatial_scale, "the size of the score maps over that of the image");
    s.attribute("pre_nms_topN", candidates, "the most anchors to decode for an image; 0 or less for all");
    s.attribute("post_nms_topN", most_kept, "the most regions for an image; 0 or less for all");
    s.attribute("nms_thresh", threshold, "the overlap above which the worse of two boxes is dropped");
    s.attribute("min_size", least_size, "the least width and height, before the image was scaled");
    describe_coding(s);
    require(spatial_scale > 0, "spatial_scale must be positive, got {}", spatial_scale);
  }
  int64_t candidates_of(const View& scores) const {
    return limited(rankable(scores.shape().from(1).product()), candidates);
  }
  std::vector<TensorType> types(Inputs inputs) const {
    const View& scores = *inputs[0];
    const View& anchors = *inputs[3];
    require(scores.rank() == 4, "the scores must be (images, anchors, height, width)");
    require(anchors.rank() == 2 && anchors.size(0) == scores.size(1) && (anchors.size(1) == 4 || anchors.size(1) == 5),
            "there must be {} anchors of 4 or 5 numbers", scores.size(1));
    require(inputs[1]->shape() == scores.shape().with(1, anchors.count()), "the deltas must be {}",
            scores.shape().with(1, anchors.count()));
    require(inputs[2]->shape() == Dims{scores.size(0), 3},
            "im_info must have a height, a width and a scale for each image");
    if (anchors.size(1) == RotatedBox::kSize) check_angles();
    rankable(scores.size(0) * candidates_of(scores));
    const int64_t rows = scores.size(0) * limited(candidates_of(scores), most_kept);
    return {{DType::Float32, {rows, 1 + anchors.size(1)}}, {DType::Float32, {rows}}};
  }
  void launch(Context& ctx, Inputs in, Outputs out, Counts counts) const {
    ctx.launch(ProposeKernel{out[0], out[1], counts.made, *in[0], *in[1], *in[2], *in[3], coding, 1 / spatial_scale,
                             least_size, threshold, candidates_of(*in[0])});
  }
};

struct BBoxTransform : CodingAttributes {
  static constexpr auto doc =
      "Applies each class's deltas to each region, and clips the boxes to the image at its size before it was scaled. "
      "`batch_splits` counts each image's regions.";
  static constexpr bool kReadsCount = true, kMakesCount = false;
  std::vector<float> weights{1, 1, 1, 1};
  bool scales_back = true;
  bool rotated = false;

  void describe(Schema& s, bool) {
    s.takes(Types<float>{})
        .input("regions")
        .input("deltas")
        .input("im_info")
        .output("boxes")
        .output("batch_splits")
        .optional();
    s.attribute("weights", weights, "what the deltas of x, y, width and height are divided by; 1 if absent");
    s.attribute("apply_scale", scales_back, "give the boxes in the scaled image");
    s.attribute("rotated", rotated, "boxes are a centre, a size and an angle in degrees");
    describe_coding(s);
    require(weights.size() == 4, "there must be 4 weights, got {}", weights.size());
    std::ranges::copy(weights, coding.weights);
    if (rotated) check_angles();
  }
  int64_t box_size() const { return rotated ? RotatedBox::kSize : UprightBox::kSize; }
  std::vector<TensorType> types(Inputs inputs) const {
    const View& regions = *inputs[0];
    const View& deltas = *inputs[1];
    const View& image_info = *inputs[2];
    require_regions(regions, box_size());
    require(deltas.rank() == 2 && deltas.size(0) == regions.size(0) && deltas.size(1) % box_size() == 0,
            "each region needs a row of deltas, {} for each class", box_size());
    require(image_info.rank() == 2 && image_info.size(1) == 3,
            "im_info must have a height, a width and a scale for each image");
    require(regions.size(1) > box_size() || image_info.size(0) == 1,
            "regions of several images must start with their image's index");
    return {{DType::Float32, deltas.shape()}, {DType::Float32, {image_info.size(0)}}};
  }
  void launch(Context& ctx, Inputs in, Outputs out, Counts counts) const {
    ctx.launch(TransformBoxesKernel{out[0], out.size() > 1 ? std::optional<View>(out[1]) : std::nullopt,
                                    Regions(*in[0], box_size(), counts.given), *in[1], *in[2], coding, rotated,
                                    scales_back, ctx.fault()});
  }
};

/// The rows that are not padding. Values that share a count read it once.
struct Trim {
  static constexpr auto doc = "The first `count` rows.";
  static void describe(Schema& s) {
    s.input("count").unmoved().of(Types<int64_t>{}).input("X").strided().output("Y").view().not_inferable();
  }
  static void run(const Tensor& count, const Tensor& x, Tensor& y) {
    y = x.slice(0, 0, cached_copy(count, Device::cpu(), {}).to_vector<int64_t>()[0]);
  }
};

}  // namespace

void register_proposals(Registry& registry) {
  for (const char* name : {"GenerateProposals", "GenerateProposalsCPP", "MPSCNNGenerateProposalsCPP"})
    add_counted<GenerateProposals>(registry, name);
  add_counted<BBoxTransform>(registry, "BBoxTransform");
  registry.add_internal<Trim>("Trim");
}

}  // namespace doppio::ops
