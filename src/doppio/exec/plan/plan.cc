#include "doppio/exec/plan/plan.h"

#include "doppio/base/finally.h"
#include "doppio/base/integers.h"
#include "doppio/base/progress.h"
#include "doppio/device/scratch.h"
#include "doppio/kernels/stopwatch.h"

namespace doppio::plan {

void Arena::reserve(Device device, int64_t bytes) {
  if (memory_.defined() && bytes <= memory_.bytes()) return;
  // Growing in steps keeps sizes that creep up from moving it, and every plan with it, each time.
  const int64_t size = memory_.defined() ? std::max(bytes, memory_.bytes() / 4 * 5) : bytes;
  ++generation_;
  memory_ = {};
  memory_ = Tensor::empty({size}, DType::UInt8, device);
}

Plan::Plan(Schedule schedule, const NetDef& net) : schedule_(std::move(schedule)), net_(net) {
  place_slots(schedule_);
  order_tasks(schedule_);
  for (size_t i = 0; i < schedule_.tasks.size(); ++i) {
    const Task& task = schedule_.tasks[i];
    Operands& operands = operands_.emplace_back();
    if (task.idle) continue;
    working_.push_back(i);
    for (const size_t index : task.inputs) operands.inputs.push_back(&schedule_.slots[index].tensor);
    operands.outputs.resize(task.outputs.size());
  }
  for (size_t i = 0; i < schedule_.slots.size(); ++i) {
    const Slot::Home home = schedule_.home_of(i);
    if (home == Slot::Given || home == Slot::Fresh) edges_.push_back(i);
    if (home == Slot::Held && schedule_.slots[i].root == i) constants_.push_back(i);
    if (home == Slot::Held && schedule_.slots[i].root != i) bind(i, schedule_.slots[schedule_.slots[i].root].tensor);
  }
  std::ranges::stable_partition(edges_, [&](size_t i) { return schedule_.slots[i].root == i; });
}

bool Plan::suits(std::span<const Tensor> inputs) const {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].same_type_as(schedule_.slots[i].layout)) return false;
  }
  return true;
}

void Plan::lay_out_arena() {
  std::vector<graph::Lifetime*> buffers;
  for (size_t i = 0; i < schedule_.slots.size(); ++i) {
    Slot& slot = schedule_.slots[i];
    if (slot.root == i && slot.home == Slot::Arena) buffers.push_back(&slot.memory);
  }
  for (Task& task : schedule_.tasks) buffers.push_back(&task.scratch);
  arena_bytes_ = graph::assign_offsets(buffers);
  bound_generation_.reset();
  needs_layout_ = false;
}

void Plan::bind(size_t slot, const Tensor& root) {
  const View& layout = schedule_.slots[slot].layout;
  schedule_.slots[slot].tensor = {
      {root.raw() + address_of(layout.raw()), layout.dtype(), layout.shape(), layout.strides()}, root.shared_storage()};
}

void Plan::bind_arena(const Arena& arena) {
  recording_.reset();
  arena_ = arena.memory().raw();
  // Borrowed, so that an idle plan holds no arena that was outgrown, and nothing derived from its contents is kept.
  const Tensor borrowed = Tensor::borrow(arena.memory(), schedule_.device, nullptr);
  for (size_t i = 0; i < schedule_.slots.size(); ++i) {
    const Slot& root = schedule_.slots[schedule_.slots[i].root];
    if (root.home == Slot::Arena)
      bind(i, {View(arena_ + root.memory.offset, DType::UInt8, {}), borrowed.shared_storage()});
  }
  bound_generation_ = arena.generation();
}

void Plan::bind_edges(std::span<const Tensor> inputs, StreamAccess& access) {
  for (const size_t i : edges_) {
    Slot& slot = schedule_.slots[i];
    if (slot.root != i) {
      bind(i, schedule_.slots[slot.root].tensor);
    } else if (slot.home == Slot::Given) {
      access.reads(slot.tensor = inputs[i]);
    } else {
      bind(i, Tensor::empty({slot.layout.count()}, slot.layout.dtype(), schedule_.device));
      access.writes(slot.tensor);
    }
  }
}

void Plan::release_edges() {
  for (const size_t i : edges_) schedule_.slots[i].tensor = {};
}

void Plan::run_task(size_t index) {
  Task& task = schedule_.tasks[index];
  auto& [inputs, outputs] = operands_[index];
  const Stream stream = Stream::current(schedule_.device);
  const ScratchRegion scratch(schedule_.device, arena_ + task.scratch.offset, task.scratch.bytes);
  const Finally release([&] { std::ranges::fill(operands_[index].outputs, Tensor()); });
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = schedule_.slots[task.outputs[i]].tensor;
  try {
    task.step != nullptr ? task.step->run_planned(stream, inputs, outputs)
                         : kernels::copy(stream, outputs[0], *inputs[0]);
  } catch (...) {
    rethrow_at(label_of(net_, task.position));
  }
  if (scratch.demand() <= task.scratch.bytes) return;
  task.scratch.bytes = scratch.demand();
  needs_layout_ = true;
}

void Plan::run_tasks(Stream stream, Profile* profile) {
  std::optional<Progress> progress;
  if (!has_run_) progress.emplace("preparing steps for new shapes", working_.size());
  for (const size_t index : working_) {
    if (progress) progress->advance();
    if (profile == nullptr) {
      run_task(index);
      continue;
    }
    const Task& task = schedule_.tasks[index];
    const OperatorDef& op = task.step != nullptr ? task.step->definition() : OperatorDef{"Copy", {}, {""}};
    profile->push_back({task.position, op.type, op.outputs[0], schedule_.device,
                        kernels::seconds_of(stream, [&] { run_task(index); })});
  }
}

void Plan::try_recording() {
  constexpr int kMostAttempts = 3;
  constexpr size_t kWorthAGraph = 2;
  if (recording_attempts_ == kMostAttempts) return;
  std::vector<size_t> body;
  std::ranges::copy_if(working_, std::back_inserter(body),
                       [&](size_t i) { return schedule_.tasks[i].phase == Task::Body; });
  ++recording_attempts_;
  if (body.size() < kWorthAGraph) return;

  std::vector<graph::TaskSet> ancestors(body.size());
  for (size_t part = 0; part < body.size(); ++part) {
    for (size_t earlier = 0; earlier < part; ++earlier)
      ancestors[part][earlier] = schedule_.tasks[body[part]].ancestors[body[earlier]];
  }
  try {
    checking_.clear();
    recording_.emplace(schedule_.device, graph::parents_of(ancestors), [&](size_t part) {
      run_task(body[part]);
      Step* const step = schedule_.tasks[body[part]].step;
      if (step != nullptr && step->may_have_fault()) checking_.push_back(step);
    });
    recording_attempts_ = 0;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the tasks run one by one, which describe() shows
  }
}

void Plan::replay(Stream stream) {
  const auto run_phase = [&](Task::Phase phase) {
    for (const size_t index : working_) {
      if (schedule_.tasks[index].phase == phase) run_task(index);
    }
  };
  run_phase(Task::Head);
  StreamAccess faults(stream);
  for (Step* step : checking_) step->expect_fault(faults);
  recording_->replay(stream);
  faults.finish();
  run_phase(Task::Tail);
}

void Plan::run(Arena& arena, std::span<const Tensor> inputs, std::span<Blob* const> outputs, Profile* profile) {
  if (needs_layout_) lay_out_arena();
  arena.reserve(schedule_.device, arena_bytes_);
  if (bound_generation_ != arena.generation()) bind_arena(arena);
  if (schedule_.device.is_gpu() && has_run_ && !recording_ && profile == nullptr) try_recording();
  if (needs_layout_) return run(arena, inputs, outputs, profile);  // recording found a greater need for scratch

  const Stream stream = Stream::current(schedule_.device);
  const Finally release([&] { release_edges(); });
  StreamAccess access(stream);
  access.writes(arena.memory());
  bind_edges(inputs, access);
  if (recording_ && profile == nullptr) {
    replay(stream);
  } else {
    for (const size_t i : constants_) {
      const Tensor& constant = schedule_.slots[i].tensor;
      if (constant.device() == schedule_.device) access.reads(constant);
    }
    run_tasks(stream, profile);
  }
  last_run_.end = access.finish();
  has_run_ = true;
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i]->set(schedule_.slots[schedule_.outputs[i]].tensor);
}

std::string Plan::describe() const {
  const auto count = [&](const auto& holds) { return std::ranges::count_if(schedule_.tasks, holds); };
  const auto replayed = count([&](const Task& task) { return recording_ && !task.idle && task.phase == Task::Body; });
  return text("{} tasks, of which {} copy and {} replay as a graph; {} steps need no work; {} bytes of arena",
              working_.size(), count([](const Task& task) { return task.step == nullptr; }), replayed,
              schedule_.tasks.size() - working_.size(), arena_bytes_);
}

}  // namespace doppio::plan
