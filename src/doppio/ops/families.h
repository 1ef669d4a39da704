#pragma once

#include "doppio/op/registry.h"

namespace doppio::ops {

void register_affine(Registry& registry);
void register_appends(Registry& registry);
void register_checkpoints(Registry& registry);
void register_databases(Registry& registry);
void register_queues(Registry& registry);
void register_video(Registry& registry);
void register_checks(Registry& registry);
void register_collectors(Registry& registry);
void register_control(Registry& registry);
void register_conversion(Registry& registry);
void register_convolution(Registry& registry);
void register_copies(Registry& registry);
void register_detections(Registry& registry);
void register_dropout(Registry& registry);
void register_elementwise(Registry& registry);
void register_fills(Registry& registry);
void register_fused_layers(Registry& registry);
void register_gathers(Registry& registry);
void register_identities(Registry& registry);
void register_joins(Registry& registry);
void register_keypoints(Registry& registry);
void register_normalization(Registry& registry);
void register_objects(Registry& registry);
void register_padding(Registry& registry);
void register_pooling(Registry& registry);
void register_products(Registry& registry);
void register_proposals(Registry& registry);
void register_pyramid(Registry& registry);
void register_reductions(Registry& registry);
void register_reshapes(Registry& registry);
void register_resizing(Registry& registry);
void register_rmac(Registry& registry);
void register_roi_align(Registry& registry);
void register_roi_pool(Registry& registry);
void register_sampling(Registry& registry);
void register_scatters(Registry& registry);
void register_segments(Registry& registry);
void register_slices(Registry& registry);
void register_sums(Registry& registry);
void register_tiles(Registry& registry);
void register_transposed_convolution(Registry& registry);

}  // namespace doppio::ops
