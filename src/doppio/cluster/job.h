// The processes that mpirun started together.
#pragma once

#include <optional>

#include "doppio/cluster/world.h"

namespace doppio::cluster {

/// A new world of the job's processes, once they have all asked for one. `size` and `rank` are what the caller takes
/// the job to be. A size of 1, or a process that no launcher started, gives a world of one, which needs no MPI.
std::shared_ptr<World> create_world(std::optional<int64_t> size, std::optional<int64_t> rank, Timeout timeout);

}  // namespace doppio::cluster
