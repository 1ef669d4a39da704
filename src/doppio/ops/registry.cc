#include "doppio/ops/registry.h"

#include "doppio/ops/families.h"

namespace doppio {

Registry& operators() {
  static Registry* const registry = [] {
    using namespace ops;
    auto* all = new Registry;
    for (const auto add : {register_affine,
                           register_appends,
                           register_checkpoints, register_databases, register_queues, register_video, register_checks,
                           register_collectors,
                           register_control,
                           register_conversion,
                           register_convolution,
                           register_copies,
                           register_detections,
                           register_dropout,
                           register_elementwise,
                           register_fills,
                           register_fused_layers,
                           register_gathers,
                           register_identities,
                           register_joins,
                           register_keypoints,
                           register_normalization,
                           register_objects,
                           register_padding,
                           register_pooling,
                           register_products,
                           register_proposals,
                           register_pyramid,
                           register_reductions,
                           register_reshapes,
                           register_resizing,
                           register_rmac,
                           register_roi_align,
                           register_roi_pool,
                           register_sampling,
                           register_scatters,
                           register_segments,
                           register_slices,
                           register_sums,
                           register_tiles,
                           register_transposed_convolution}) {
      add(*all);
    }
    all->end_built_ins();
    return all;
  }();
  return *registry;
}

}  // namespace doppio
