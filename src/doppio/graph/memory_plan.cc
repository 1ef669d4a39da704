#include "doppio/graph/memory_plan.h"

#include <algorithm>

#include "doppio/base/check.h"
#include "doppio/base/integers.h"
#include "doppio/device/memory.h"

namespace doppio::graph {
namespace {

bool precedes(const Lifetime& a, const Lifetime& b) { return (a.users & b.ended_before) == a.users; }

}  // namespace

std::vector<std::vector<size_t>> parents_of(std::span<const TaskSet> ancestors) {
  std::vector<std::vector<size_t>> parents(ancestors.size());
  for (size_t task = 0; task < ancestors.size(); ++task) {
    TaskSet unordered = ancestors[task];
    for (size_t earlier = task; earlier-- > 0;) {
      if (!unordered[earlier]) continue;
      parents[task].push_back(earlier);
      unordered &= ~ancestors[earlier];
    }
  }
  return parents;
}

int64_t assign_offsets(std::span<Lifetime* const> buffers) {
  // The largest go first, each into the lowest gap that it fits.
  std::vector<Lifetime*> by_size(buffers.begin(), buffers.end());
  std::ranges::stable_sort(by_size, std::greater(), &Lifetime::bytes);
  std::vector<const Lifetime*> by_offset;
  int64_t total = 0;
  for (Lifetime* buffer : by_size) {
    buffer->offset = 0;
    if (buffer->bytes == 0) continue;
    for (const Lifetime* other : by_offset) {
      if (checked_add(buffer->offset, buffer->bytes) <= other->offset) break;
      const int64_t end = round_up(other->offset + other->bytes, kBufferAlignment);
      if (end > buffer->offset && !precedes(*buffer, *other) && !precedes(*other, *buffer)) buffer->offset = end;
    }
    total = std::max(total, checked_add(buffer->offset, buffer->bytes));
    by_offset.insert(std::ranges::upper_bound(by_offset, buffer->offset, {}, &Lifetime::offset), buffer);
  }
  return total;
}

}  // namespace doppio::graph
