// The regions of a feature pyramid.
#include "doppio/kernels/copy_runs.kernel.h"
#include "doppio/op/registry.h"
#include "doppio/ops/detection/counted.h"
#include "doppio/ops/detection/pyramid.kernel.h"

namespace doppio::ops {
namespace {

void require_pyramid_regions(const View& regions) {
  require(regions.rank() == 2 && regions.size(1) >= 4 && regions.size(1) <= 6,
          "the regions must be rows of an upright box, or of an image's index and any box, got {}", regions);
  rankable(regions.size(0));
}

struct CollectRpnProposals {
  static constexpr auto doc =
      "The best-scored of the levels' regions, best first. The inputs are each level's regions, and then each one's "
      "scores.";
  static constexpr bool kReadsCount = false, kMakesCount = true;
  int64_t lowest = 2;
  int64_t highest = 6;
  int64_t most = 2000;

  void describe(Schema& s, bool bound) {
    s.attribute("rpn_min_level", lowest, "the finest level").at_least(INT32_MIN);
    s.attribute("rpn_max_level", highest, "the coarsest level").at_least(lowest);
    s.attribute("rpn_post_nms_topN", most, "the most regions; 0 or less for all");
    s.takes(Types<float>{}).input("regions_then_scores").repeated().output("regions").bound(bound);
    require(s.documenting() ||
                (s.input_count() % 2 == 0 && highest == lowest + static_cast<int64_t>(s.input_count() / 2) - 1),
            "levels {} to {} need their regions and scores, got {} inputs", lowest, highest, s.input_count());
  }
  static int64_t total_rows(Inputs inputs) {
    const size_t levels = inputs.size() / 2;
    int64_t rows = 0;
    for (size_t i = 0; i < levels; ++i) {
      require_pyramid_regions(*inputs[i]);
      require(inputs[i]->size(1) == inputs[0]->size(1), "the levels' regions must be alike");
      require(inputs[levels + i]->count() == inputs[i]->size(0), "each region needs one score");
      rows += inputs[i]->size(0);
    }
    return rankable(rows);
  }
  std::vector<TensorType> types(Inputs inputs) const {
    const int64_t rows = limited(total_rows(inputs), most);
    return {{DType::Float32, {rows, inputs[0]->size(1)}}};
  }
  static void launch(Context& ctx, Inputs inputs, Outputs outputs, Counts counts) {
    const size_t levels = inputs.size() / 2;
    const Tensor regions = ctx.scratch({total_rows(inputs), inputs[0]->size(1)}, DType::Float32);
    const Tensor scores = ctx.scratch({regions.size(0)}, DType::Float32);
    kernels::CopyRuns runs;
    for (int64_t row = 0, i = 0; i < static_cast<int64_t>(levels); row += inputs[i++]->size(0)) {
      runs.runs[runs.count++] = {regions.raw() + row * regions.size(1) * sizeof(float), inputs[i]->raw(),
                                 inputs[i]->bytes()};
      runs.runs[runs.count++] = {scores.raw() + row * sizeof(float), inputs[levels + i]->raw(),
                                 inputs[levels + i]->bytes()};
      if (runs.count + 2 > kernels::CopyRuns::kCapacity || i + 1 == static_cast<int64_t>(levels))
        ctx.launch(std::exchange(runs, {}));
    }
    ctx.launch(CollectKernel{outputs[0], counts.made, regions, scores, counts.padded});
  }
};

struct DistributeFpnProposals : PyramidAttributes {
  static constexpr auto doc =
      "Gives each level the regions of its size, with their image's index. `places` says where each region is once the "
      "levels are joined. Rows of six numbers are rotated boxes.";

  void describe(Schema& s) { describe_levels(s.takes(Types<float>{}).input("regions")); }
  void describe_levels(Schema& s) {
    describe_pyramid(s);
    if (s.documenting()) s.output("levels").repeated().bound();
    for (int64_t i = 0; i < levels() && !s.documenting(); ++i) s.output("level").bound();
    s.output("places").of(Types<int32_t>{});
  }
  std::vector<TensorType> infer(const Tensor& regions) const { return types_for(regions); }
  std::vector<TensorType> types_for(const View& regions) const {
    require_pyramid_regions(regions);
    std::vector<TensorType> types(levels(), {DType::Float32, {regions.size(0), std::max<int64_t>(regions.size(1), 5)}});
    types.push_back({DType::Int32, {regions.size(0)}});
    return types;
  }
  void run(Context& ctx, const Tensor& regions, Outputs outputs) const {
    const Tensor sorted = ctx.scratch(outputs[0].shape(), DType::Float32);
    const Tensor offsets = ctx.scratch({levels() + 1}, DType::Int64);
    ctx.launch(DistributeKernel{sorted, outputs.back(), offsets, Regions(regions, UprightBox::kSize, nullptr), pyramid,
                                ctx.fault()});
    const std::vector<int64_t> starts = offsets.to_vector<int64_t>();
    for (int64_t level = 0; level < levels(); ++level) {
      outputs[level].shrink_to(starts[level + 1] - starts[level]);
      ctx.copy(outputs[level], sorted.slice(0, starts[level], outputs[level].size(0)));
    }
  }
};

/// With no padding every region counts, so nothing is waited for.
struct ExactCollect : CollectRpnProposals {
  void describe(Schema& s) { CollectRpnProposals::describe(s, false); }
  std::vector<TensorType> infer(Inputs inputs) const { return types(inputs); }
  static void run(Context& ctx, Inputs inputs, Outputs outputs) {
    launch(ctx, inputs, outputs, {.made = ctx.scratch({}, DType::Int64).raw<int64_t>()});
  }
};

struct CollectAndDistribute {
  static constexpr auto doc = "CollectRpnProposals, and then DistributeFpnProposals of its result.";
  ExactCollect collect;
  DistributeFpnProposals distribute;

  void describe(Schema& s) {
    collect.describe(s);
    distribute.describe_levels(s);
  }
  std::vector<TensorType> infer(Inputs inputs) const {
    const TensorType collected = collect.infer(inputs)[0];
    std::vector<TensorType> types = distribute.types_for(collected.at(nullptr));
    types.insert(types.begin(), collected);
    return types;
  }
  void run(Context& ctx, Inputs inputs, Outputs outputs) const {
    ExactCollect::run(ctx, inputs, outputs);
    distribute.run(ctx, outputs[0], outputs.subspan(1));
  }
};

}  // namespace

void register_pyramid(Registry& registry) {
  registry.add<ExactCollect>("CollectRpnProposals");
  registry.add_internal<Padded<CollectRpnProposals>>("PaddedCollectRpnProposals");
  registry.add<DistributeFpnProposals>("DistributeFpnProposals");
  registry.add<CollectAndDistribute>("CollectAndDistributeFpnRpnProposals");
}

}  // namespace doppio::ops
