#include "doppio/exec/plan/schedule.h"

namespace doppio::plan {
namespace {

void find_ancestors(Schedule& schedule) {
  for (size_t i = 0; i < schedule.tasks.size(); ++i) {
    Task& task = schedule.tasks[i];
    const auto follow = [&](size_t earlier) {
      task.ancestors |= schedule.tasks[earlier].ancestors;
      task.ancestors[earlier] = !schedule.tasks[earlier].idle;
    };
    // The CPU runs one task at a time, which lets more of them share memory.
    if (schedule.device.is_cpu() && i > 0) follow(i - 1);
    for (const size_t index : task.inputs) {
      if (const std::optional<size_t> writer = schedule.slots[index].writer) follow(*writer);
    }
  }
}

void find_phases(Schedule& schedule) {
  const auto touches = [&](const Task& task, Slot::Home home) {
    const auto is_there = [&](size_t index) { return schedule.home_of(index) == home; };
    return !task.idle && (std::ranges::any_of(task.inputs, is_there) || std::ranges::any_of(task.outputs, is_there));
  };
  graph::TaskSet head;
  for (size_t i = 0; i < schedule.tasks.size(); ++i) {
    if (touches(schedule.tasks[i], Slot::Given)) (head |= schedule.tasks[i].ancestors).set(i);
  }
  graph::TaskSet tail;
  for (size_t i = 0; i < schedule.tasks.size(); ++i) {
    Task& task = schedule.tasks[i];
    tail[i] = !head[i] && (touches(task, Slot::Fresh) || (task.ancestors & tail).any());
    task.phase = head[i] ? Task::Head : tail[i] ? Task::Tail : Task::Body;
  }
}

void find_lifetimes(Schedule& schedule) {
  for (size_t i = 0; i < schedule.slots.size(); ++i) {
    Slot& slot = schedule.slots[i];
    if (slot.root == i) slot.memory.bytes = slot.layout.extent().second - slot.layout.raw();
  }
  for (size_t i = 0; i < schedule.tasks.size(); ++i) {
    Task& task = schedule.tasks[i];
    if (task.idle) continue;
    const auto memory_of = [&](size_t index) -> graph::Lifetime& {
      return schedule.slots[schedule.slots[index].root].memory;
    };
    const auto write = [&](graph::Lifetime& memory) {
      memory.users.set(i);
      memory.ended_before &= task.ancestors;
    };
    for (const size_t index : task.inputs) memory_of(index).users.set(i);
    for (const size_t index : task.outputs) write(memory_of(index));
    write(task.scratch);
  }
}

}  // namespace

void order_tasks(Schedule& schedule) {
  find_ancestors(schedule);
  if (schedule.device.is_gpu()) find_phases(schedule);
  find_lifetimes(schedule);
}

}  // namespace doppio::plan
