#pragma once

#include "doppio/op/registry.h"

namespace doppio::ops {

void register_convolution(Registry& registry);
void register_copies(Registry& registry);
void register_dropout(Registry& registry);
void register_elementwise(Registry& registry);
void register_fills(Registry& registry);
void register_gathers(Registry& registry);
void register_joins(Registry& registry);
void register_normalization(Registry& registry);
void register_pooling(Registry& registry);
void register_products(Registry& registry);
void register_reshapes(Registry& registry);
void register_segments(Registry& registry);
void register_sums(Registry& registry);

}  // namespace doppio::ops
