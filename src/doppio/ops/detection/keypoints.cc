#include "doppio/op/registry.h"
#include "doppio/ops/detection/keypoints.kernel.h"

namespace doppio::ops {
namespace {

struct HeatmapMaxKeypoint {
  static constexpr auto doc =
      "The peak of each square heatmap of each box, refined between pixels, as (boxes, 4, keypoints): its x and y in "
      "the image, its score, and its probability.";
  bool softmax = false;

  void describe(Schema& s) {
    s.takes(Types<float>{}).input("heatmaps").input("boxes").output("keypoints");
    s.attribute("should_output_softmax", softmax, "compute the probability, which is otherwise 0");
  }
  static TensorType infer(const Tensor& heatmaps, const Tensor& boxes) {
    require(heatmaps.rank() == 4 && heatmaps.size(2) == heatmaps.size(3) && heatmaps.size(2) >= 2 &&
                heatmaps.size(2) <= INT16_MAX,
            "the heatmaps must be (boxes, keypoints, side, side), with a side from 2 to {}", INT16_MAX);
    require(boxes.rank() == 2 && boxes.size(0) == heatmaps.size(0) && boxes.size(1) >= 4,
            "there must be {} boxes of at least 4 numbers", heatmaps.size(0));
    return {DType::Float32, {heatmaps.size(0), 4, heatmaps.size(1)}};
  }
  void run(Context& ctx, const Tensor& heatmaps, const Tensor& boxes, Tensor& keypoints) const {
    ctx.launch(KeypointKernel{keypoints, heatmaps, boxes, softmax});
  }
};

}  // namespace

void register_keypoints(Registry& registry) { registry.add<HeatmapMaxKeypoint>("HeatmapMaxKeypoint"); }

}  // namespace doppio::ops
