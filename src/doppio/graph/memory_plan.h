#pragma once

#include <bitset>
#include <cstdint>
#include <span>
#include <vector>

namespace doppio::graph {

inline constexpr size_t kMaxTasks = 1024;
using TaskSet = std::bitset<kMaxTasks>;

/// For each task, those of its ancestors that are not ancestors of the others.
std::vector<std::vector<size_t>> parents_of(std::span<const TaskSet> ancestors);

/// Memory that some tasks need. Tasks may run in any order that their dependencies allow, or at once.
struct Lifetime {
  int64_t bytes = 0;
  TaskSet users;
  /// The tasks that have ended, in every such order, before anything is written to it.
  TaskSet ended_before = ~TaskSet();
  int64_t offset = 0;
};

/// Gives offsets such that buffers overlap only if all uses of one end before the other is written.
/// Returns the size of the whole.
int64_t assign_offsets(std::span<Lifetime* const> buffers);

}  // namespace doppio::graph
