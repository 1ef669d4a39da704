#include "doppio/ops/registry.h"

#include "doppio/ops/families.h"

namespace doppio {

Registry& operators() {
  static Registry* const registry = [] {
    using namespace ops;
    auto* all = new Registry;
    for (const auto add : {register_activations,
                           register_affine,
                           register_appends,
                           register_arithmetic,
                           register_axis_reductions,
                           register_batch_norm,
                           register_broadcast_gradients,
                           register_cells,
                           register_channels,
                           register_checkpoints,
                           register_checks,
                           register_collectives,
                           register_collectors,
                           register_combining,
                           register_comparisons,
                           register_control,
                           register_conversion,
                           register_convolution,
                           register_convolution_gradients,
                           register_copies,
                           register_counters,
                           register_databases,
                           register_detection_losses,
                           register_detections,
                           register_device_collectives,
                           register_dropout,
                           register_encodings,
                           register_end_reductions,
                           register_expansions,
                           register_unit_norms,
                           register_fills,
                           register_fused_layers,
                           register_gathers,
                           register_group_norms,
                           register_identities,
                           register_image_padding,
                           register_joins,
                           register_keypoints,
                           register_learning_rate,
                           register_lengths,
                           register_masks,
                           register_normalization,
                           register_objects,
                           register_optimizers,
                           register_packing,
                           register_padding,
                           register_patches,
                           register_pool_gradients,
                           register_pooling,
                           register_powers,
                           register_products,
                           register_proposals,
                           register_pyramid,
                           register_quantization,
                           register_queues,
                           register_ramps,
                           register_ranges,
                           register_ranking,
                           register_recurrent,
                           register_reshapes,
                           register_resize_gradients,
                           register_resizing,
                           register_rmac,
                           register_roi_align,
                           register_roi_pool,
                           register_row_losses,
                           register_sampling,
                           register_scaling,
                           register_scatters,
                           register_segment_sums,

                           register_slices,
                           register_softmax_losses,
                           register_spatial,
                           register_stylizer,
                           register_sums,
                           register_tiles,
                           register_transposed_convolution,
                           register_trigonometry,
                           register_unsorted_segments,
                           register_updates,
                           register_video}) {
      add(*all);
    }
    all->end_built_ins();
    return all;
  }();
  return *registry;
}

}  // namespace doppio
