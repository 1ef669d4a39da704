// Collectives on tensors of any device and layout. Each copies its inputs, and returns before they have crossed.
#pragma once

#include <vector>

#include "doppio/cluster/world.h"
#include "doppio/tensor/tensor.h"

namespace doppio::cluster {

struct Collective {
  Ticket ticket;
  /// To be read after the wait. They are on the host, and pinned if an input was on a GPU.
  std::shared_ptr<std::vector<Tensor>> results;
};

/// Each tensor's sum over the ranks. 16-bit floats are added, and returned, as float32.
Collective start_sum(World& world, std::span<const Tensor> tensors);
/// The root's tensors.
Collective start_broadcast(World& world, std::span<const Tensor> tensors, int64_t root);
/// The ranks' tensors joined on axis 0, whose size may differ only if they are `ragged`.
Collective start_gather(World& world, const Tensor& tensor, bool ragged);

}  // namespace doppio::cluster
