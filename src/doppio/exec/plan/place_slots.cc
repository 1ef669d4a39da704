#include <ranges>

#include "doppio/exec/plan/schedule.h"

namespace doppio::plan {
namespace {

bool can_move(const Schedule& schedule, size_t index) {
  const Slot& slot = schedule.slots[index];
  return slot.movable && slot.root == index && slot.layout.count() > 0;
}

void pad(Schedule& schedule, size_t index) {
  Slot& slot = schedule.slots[index];
  const View dense = slot.layout;
  if (!can_move(schedule, index) || !slot.padded_axis) return;
  const int64_t axis = *slot.padded_axis + (*slot.padded_axis < 0 ? dense.rank() : 0);
  if (axis < 0 || axis >= dense.rank() || dense.strides()[axis] != 1 || dense.size(axis) == 1) return;
  Dims order = dense.axis_order();
  std::ranges::stable_partition(order, [&](int64_t other) { return other != axis; });
  const Dims padded = dense.shape().with(axis, dnn::best_pitch(schedule.device, dense.dtype(), dense.size(axis)));
  slot.layout = {nullptr, dense.dtype(), dense.shape(), dense_strides(padded, order)};
}

int64_t innermost_axis(const View& view) {
  int64_t innermost = -1;
  for (const int64_t axis : view.axis_order()) innermost = view.shape()[axis] > 1 ? axis : innermost;
  return innermost;
}

/// Moves parts into their windows of the whole, unless that would make a kernel transpose them.
void place_parts(Schedule& schedule, Task& task, size_t whole, const std::vector<size_t>& parts) {
  std::vector<Dims> shapes(parts.size());
  std::ranges::transform(parts, shapes.begin(), [&](size_t part) { return schedule.slots[part].layout.shape(); });
  const std::vector<View> windows = task.step->op().windows(schedule.slots[whole].layout, shapes);
  task.idle = !windows.empty();
  for (size_t i = 0; i < windows.size(); ++i) {
    Slot& part = schedule.slots[parts[i]];
    if (can_move(schedule, parts[i]) && innermost_axis(part.layout) == innermost_axis(windows[i])) {
      part.layout = windows[i];
      part.root = schedule.slots[whole].root;
      if (&parts == &task.outputs) part.writer = schedule.slots[whole].writer;  // its readers need not wait for the cut
    } else {
      task.idle = false;
    }
  }
}

}  // namespace

void place_slots(Schedule& schedule) {
  // A whole must have its own place before its parts get theirs: a join's comes from later, a cut's from earlier.
  for (Task& task : schedule.tasks | std::views::reverse) {
    for (const size_t index : task.outputs) pad(schedule, index);
    if (task.step != nullptr && !task.inputs.empty() && task.step->op().schema().input_port(0).part)
      place_parts(schedule, task, task.outputs[0], task.inputs);
  }
  for (Task& task : schedule.tasks) {
    if (task.step != nullptr && task.step->op().schema().output_port(0).part)
      place_parts(schedule, task, task.inputs[0], task.outputs);
  }
}

}  // namespace doppio::plan
