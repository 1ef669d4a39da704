#include "doppio/op/registry.h"
#include "doppio/ops/detection/counted.h"
#include "doppio/ops/detection/detections.kernel.h"

namespace doppio::ops {
namespace {

struct BoxWithNMSLimit : DetectionSettings {
  static constexpr auto doc =
      "Suppresses overlapping boxes of each class but the background, and keeps each image's best. The results are "
      "grouped by image, then by class. `keeps` has their rows within their image, and `keeps_size` their number for "
      "each image and class.";
  static constexpr bool kReadsCount = true, kMakesCount = true;
  bool plus_one = true;

  void describe(Schema& s, bool bound) {
    s.takes(Types<float>{}).input("scores").input("boxes").input("batch_splits").optional().of(Types<float, int32_t>{});
    for (const char* name : {"scores", "boxes", "classes"}) s.output(name).bound(bound);
    s.output("batch_splits").optional().output("keeps").optional().of(Types<int32_t>{}).bound(bound);
    s.output("keeps_size").optional().of(Types<int32_t>{});
    s.attribute("score_thresh", least_score, "only higher scores count");
    s.attribute("nms", threshold, "the overlap above which the worse of two boxes is dropped, or loses score");
    s.attribute("detections_per_im", most_per_image, "the most to keep for an image; 0 or less for all");
    s.attribute("soft_nms_enabled", soft, "lower the scores of overlapping boxes instead of dropping them");
    s.choice("soft_nms_method", decay, {"linear", "gaussian"}, "how a score falls with the overlap");
    s.attribute("soft_nms_sigma", sigma, "the Gaussian is exp(-overlap^2 / sigma)");
    s.attribute("soft_nms_min_score_thres", least_soft_score, "a box whose score falls below it is dropped");
    s.attribute("rotated", rotated, "boxes are a centre, a size and an angle in degrees");
    s.attribute("cls_agnostic_bbox_reg", shared_boxes, "a row has one box for all the classes");
    s.attribute("input_boxes_include_bg_cls", inputs_have_background,
                "the background is the first class; otherwise it is the last, and has no box");
    s.attribute("output_classes_include_bg_cls", outputs_have_background, "number the other classes from 1, not 0");
    one = describe_plus_one(s, plus_one);
    require(!soft || decay == Decay::Linear || sigma > 0, "soft_nms_sigma must be positive, got {}", sigma);
  }

  static View as_rows(const View& tensor) {
    require(tensor.rank() == 2 || (tensor.rank() == 4 && tensor.shape().from(2) == Dims{1, 1}),
            "the scores and boxes must be matrices");
    return as_shape(tensor, tensor.shape().first(2));
  }
  std::vector<TensorType> types(Inputs inputs) const {
    const View scores = as_rows(*inputs[0]);
    const int64_t classes = scores.size(1);
    const int64_t box_size = rotated ? RotatedBox::kSize : UprightBox::kSize;
    const Dims boxes{scores.size(0), box_size * (shared_boxes ? 1 : classes - (inputs_have_background ? 0 : 1))};
    require(classes > 0, "the scores need at least the background's column");
    require(as_rows(*inputs[1]).shape() == boxes, "the boxes must be {}", boxes);
    require(inputs.size() == 2 || inputs[2]->rank() == 1, "batch_splits must be a vector");
    const int64_t images = inputs.size() > 2 ? inputs[2]->count() : 1;
    const int64_t each = limited(rankable(scores.size(0) * (classes - 1)), most_per_image);
    const int64_t rows = checked_mul(images, each);
    return {{DType::Float32, {rows}}, {DType::Float32, {rows, box_size}},
            {DType::Float32, {rows}}, {DType::Float32, {images}},
            {DType::Int32, {rows}},   {DType::Int32, {images, classes}}};
  }
  void launch(Context& ctx, Inputs in, Outputs out, Counts counts) const {
    const bool has_splits = in.size() > 2;
    ctx.launch(DetectKernel{{out.begin(), out.end()},
                            counts.made,
                            as_rows(*in[0]),
                            as_rows(*in[1]),
                            has_splits ? std::optional<View>(*in[2]) : std::nullopt,
                            counts.given,
                            *this,
                            has_splits ? ctx.fault() : nullptr});
  }
};

}  // namespace

void register_detections(Registry& registry) { add_counted<BoxWithNMSLimit>(registry, "BoxWithNMSLimit"); }

}  // namespace doppio::ops
