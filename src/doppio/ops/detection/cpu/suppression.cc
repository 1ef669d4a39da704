#include "doppio/ops/detection/suppression.h"

#include <vector>

#include "doppio/base/parallel.h"

namespace doppio::ops {
namespace {

using kernels::Rank;

constexpr int kGroup = 16;

/// Boxes by coordinate, so that a group is compared in a few vector instructions.
template <class Box>
struct BoxGroup {
  float coordinates[Box::kSize][kGroup];
};

template <class Box>
DOPPIO_VECTORIZED bool any_suppresses(const Suppression problem, const BoxGroup<Box>* kept, int64_t count,
                                      const Box box) {
  for (; count > 0; count -= kGroup, ++kept) {
    const int lanes = Box::kSize == UprightBox::kSize ? kGroup : static_cast<int>(std::min<int64_t>(count, kGroup));
    const int used = static_cast<int>(std::min<int64_t>(count, kGroup));
    int found = 0;
#pragma GCC unroll 1
    for (int i = 0; i < lanes; ++i)
      found |= static_cast<int>(i < used) &
               static_cast<int>(problem.suppresses(load_box<Box>(&kept->coordinates[0][i], kGroup), box));
    if (found != 0) return true;
  }
  return false;
}

template <class Box>
void suppress_list(const Suppression& problem, int64_t list, std::vector<BoxGroup<Box>>& groups) {
  Rank* const kept = problem.kept + list * problem.most_kept;
  const float* const boxes = problem.boxes_of(list);
  int64_t count = 0;
  groups.clear();
  for (const Rank rank : std::span(problem.candidates + list * problem.length, problem.length)) {
    if (rank == 0) continue;
    if (count == problem.most_kept) break;
    const Box box = problem.box<Box>(boxes, rank);
    if (any_suppresses(problem, groups.data(), count, box)) continue;
    if (count % kGroup == 0) groups.emplace_back();
    for (int i = 0; i < Box::kSize; ++i) groups.back().coordinates[i][count % kGroup] = box.v[i];
    kept[count++] = rank;
  }
  std::fill(kept + count, kept + problem.most_kept, 0);
}

}  // namespace

void suppress(kernels::Cpu, const Suppression& problem) {
  constexpr int64_t kBoxesPerThread = 500;
  dispatch_box(problem.rotated, [&]<class Box>() {
    parallel_for(problem.lists, kBoxesPerThread / (problem.length + 1) + 1, [&](int64_t begin, int64_t end) {
      std::vector<BoxGroup<Box>> groups;
      for (int64_t list = begin; list < end; ++list) suppress_list(problem, list, groups);
    });
  });
}

}  // namespace doppio::ops
