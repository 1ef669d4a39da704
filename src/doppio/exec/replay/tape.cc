#include "doppio/exec/replay/tape.h"

#include <cstring>

#include "doppio/base/finally.h"
#include "doppio/base/integers.h"
#include "doppio/device/scratch.h"
#include "doppio/tensor/copy.h"

namespace doppio::replay {
namespace {

/// A task follows the last writer of what it touches, and the readers since of what it writes.
std::vector<graph::TaskSet> find_ancestors(const Trace& trace) {
  std::vector<graph::TaskSet> ancestors(trace.tasks.size());
  std::vector<graph::TaskSet> to_last_write(trace.buffers.size());
  std::vector<graph::TaskSet> to_last_use(trace.buffers.size());
  for (size_t i = 0; i < trace.tasks.size(); ++i) {
    const auto for_buffers = [](const std::vector<Operand>& operands, const auto& visit) {
      for (const Operand& operand : operands) {
        if (operand.buffer) visit(*operand.buffer);
      }
    };
    const Task& task = trace.tasks[i];
    for_buffers(task.inputs, [&](size_t buffer) { ancestors[i] |= to_last_write[buffer]; });
    for_buffers(task.outputs, [&](size_t buffer) { ancestors[i] |= to_last_use[buffer]; });
    const graph::TaskSet through = graph::TaskSet(ancestors[i]).set(i);
    for_buffers(task.inputs, [&](size_t buffer) { to_last_use[buffer] |= through; });
    for_buffers(task.outputs, [&](size_t buffer) { to_last_use[buffer] = to_last_write[buffer] = through; });
  }
  return ancestors;
}

bool equal_values(const Tensor& given, const Tensor& known) {
  const Tensor dense = given.contiguous();
  dense.storage().begin(Access::Read, Stream());
  return known.count() == 0 || std::memcmp(dense.raw(), known.raw(), known.bytes()) == 0;
}

}  // namespace

Tape::Tape(Trace trace, std::vector<const Blob*> overwritten, const NetDef& net)
    : trace_(std::move(trace)),
      overwritten_(std::move(overwritten)),
      net_(net),
      owned_(trace_.buffers.size()),
      claimed_(trace_.buffers.size()),
      ancestors_(find_ancestors(trace_)),
      scratch_needs_(trace_.tasks.size()) {
  for (size_t i = 0; i < scratch_needs_.size(); ++i) {
    scratch_needs_[i].users.set(i);
    scratch_needs_[i].ended_before = ancestors_[i];
  }
  for (size_t i = 0; i < trace_.buffers.size(); ++i) {
    if (const auto storage = trace_.buffers[i].storage.lock()) buffer_of_[storage.get()] = i;
  }
}

Tensor Tape::tensor_of(const Operand& operand, const std::shared_ptr<Storage>& storage) const {
  if (!operand.buffer) return operand.constant;
  const View& layout = operand.layout;
  std::byte* const data = claimed_[*operand.buffer]->data() + address_of(layout.raw());
  return {{data, layout.dtype(), layout.shape(), layout.strides()}, storage};
}

Tensor Tape::tensor_of(const Operand& operand) const {
  return tensor_of(operand, operand.buffer ? claimed_[*operand.buffer] : nullptr);
}

bool Tape::has_its_types() const {
  return std::ranges::all_of(trace_.inputs, [](const Input& input) {
    if (!input.blob->holds_tensor()) return false;
    const Tensor& given = input.blob->stored_tensor();
    return given.device() == input.device && given.same_type_as(input.type) &&
           (!input.by_value || equal_values(given, input.operand.constant));
  });
}

/// For each buffer, the blobs that show it and whose values nobody needs once the tape has its inputs.
std::vector<int64_t> Tape::count_expendable_holders() const {
  std::vector<int64_t> holders(claimed_.size());
  for (const Blob* blob : overwritten_) {
    const auto found = buffer_of_.find(blob->holds_tensor() ? &blob->stored_tensor().storage() : nullptr);
    if (found != buffer_of_.end()) ++holders[found->second];
  }
  for (const Input& input : trace_.inputs) {
    const std::optional<size_t> buffer = input.operand.buffer;
    if (buffer && input.blob->stored_tensor().shared_storage() == claimed_[*buffer]) ++holders[*buffer];
  }
  return holders;
}

bool Tape::holds_inputs(size_t buffer) const {
  return std::ranges::all_of(trace_.buffers[buffer].inputs, [&](size_t index) {
    const Input& input = trace_.inputs[index];
    const Tensor& given = input.blob->stored_tensor();
    const auto is_in_place = [&](const Tensor& tensor) {
      return tensor.shared_storage() == claimed_[buffer] &&
             tensor.raw() == claimed_[buffer]->data() + address_of(input.operand.layout.raw());
    };
    if (input.device == trace_.device) return is_in_place(given);
    return !owned_[buffer] && is_in_place(cached_copy(given, trace_.device, Dims::iota(given.rank())));
  });
}

/// Inputs that shared memory when they were traced must still do so, in the same way.
bool Tape::can_stage(const Buffer& buffer) const {
  const auto base_of = [&](size_t index) {
    const Input& input = trace_.inputs[index];
    return address_of(input.blob->stored_tensor().raw()) - address_of(input.operand.layout.raw());
  };
  return std::ranges::all_of(buffer.inputs, [&](size_t index) {
    return !trace_.inputs[index].operand.layout.may_overlap_itself() && base_of(index) == base_of(buffer.inputs[0]);
  });
}

bool Tape::try_claiming_memory() {
  for (size_t i = 0; i < claimed_.size(); ++i) claimed_[i] = owned_[i] ? owned_[i] : trace_.buffers[i].storage.lock();
  const std::vector<int64_t> holders = count_expendable_holders();
  std::vector<size_t> lost;
  for (size_t i = 0; i < claimed_.size(); ++i) {
    const Buffer& buffer = trace_.buffers[i];
    const bool in_place = claimed_[i] && holds_inputs(i);
    if (!in_place && !can_stage(buffer)) return false;
    const bool may_write =
        claimed_[i] && !claimed_[i]->is_exposed() && claimed_[i].use_count() == holders[i] + (owned_[i] ? 2 : 1);
    if (owned_[i] && !may_write && (buffer.is_written || !in_place)) return false;
    if (!owned_[i] && !(in_place && (may_write || !buffer.is_written))) lost.push_back(i);
  }
  for (const size_t i : lost) {
    bound_.clear();
    std::erase_if(buffer_of_, [&](const auto& entry) { return entry.second == i; });
    claimed_[i] = owned_[i] = std::make_shared<Storage>(trace_.device, DType::UInt8, trace_.buffers[i].bytes);
    buffer_of_[owned_[i].get()] = i;
  }
  return true;
}

void Tape::stage_inputs() const {
  for (size_t i = 0; i < owned_.size(); ++i) {
    if (!owned_[i] || holds_inputs(i)) continue;
    for (const size_t index : trace_.buffers[i].inputs)
      copy(tensor_of(trace_.inputs[index].operand), trace_.inputs[index].blob->stored_tensor());
  }
}

void Tape::bind_tasks() {
  last_run_.end.wait();
  recording_.reset();
  std::vector<graph::Lifetime*> needs;
  needs.reserve(scratch_needs_.size());
  for (graph::Lifetime& need : scratch_needs_) needs.push_back(&need);
  scratch_ = Tensor::empty({graph::assign_offsets(needs)}, DType::UInt8, trace_.device);
  // Borrowed, so that nothing that is derived from the contents is kept, for a graph to read when it is stale.
  const auto borrowed = std::make_shared<Storage>(trace_.device, nullptr, 0, nullptr, Access::Write);
  std::vector<Bound> bound(trace_.tasks.size());
  for (size_t i = 0; i < bound.size(); ++i) {
    for (const Operand& operand : trace_.tasks[i].inputs) bound[i].inputs.push_back(tensor_of(operand, borrowed));
    for (const Operand& operand : trace_.tasks[i].outputs) bound[i].outputs.push_back(tensor_of(operand, borrowed));
  }
  bound_ = std::move(bound);
}

void Tape::run_task(size_t index) {
  const Task& task = trace_.tasks[index];
  graph::Lifetime& need = scratch_needs_[index];
  const Stream stream = Stream::current(trace_.device);
  const ScratchRegion scratch(trace_.device, scratch_.raw() + need.offset, has_run_ ? need.bytes : 0);
  std::vector<const Tensor*> inputs;
  for (const Tensor& input : bound_[index].inputs) inputs.push_back(&input);
  std::vector<Tensor> outputs = bound_[index].outputs;
  try {
    task.step != nullptr ? task.step->run_planned(stream, inputs, outputs)
                         : kernels::copy(stream, outputs[0], *inputs[0]);
  } catch (...) {
    rethrow_at(label_of(net_, task.position));
  }
  if (!has_run_) need.bytes = scratch.demand();
}

bool Tape::try_recording() {
  const Step* latest = nullptr;
  checking_.clear();
  try {
    recording_.emplace(trace_.device, graph::parents_of(ancestors_), [&](size_t index) {
      Step* const step = trace_.tasks[index].step;
      latest = step != nullptr ? step : latest;
      run_task(index);
      if (step != nullptr && step->may_have_fault()) checking_.push_back(step);
    });
  } catch (const Error& error) {
    unrecordable_ = latest;
    why_unrecordable_ = error.what();
  }
  return is_recorded();
}

bool Tape::try_running() {
  const Finally release([&] { std::ranges::fill(claimed_, nullptr); });
  if (!has_its_types() || !try_claiming_memory()) return false;
  if (bound_.empty()) bind_tasks();
  if (has_run_ && !is_recorded() && !try_recording()) return false;
  stage_inputs();

  const Stream stream = Stream::current(trace_.device);
  StreamAccess access(stream);
  access.writes(scratch_);
  for (size_t i = 0; i < claimed_.size(); ++i)
    access.add({{}, claimed_[i]}, trace_.buffers[i].is_written ? Access::Write : Access::Read);
  if (is_recorded()) {
    for (Step* step : checking_) step->expect_fault(access);
    recording_->replay(stream);
  } else {
    // The first run shows how much scratch memory each task needs.
    for (size_t i = 0; i < bound_.size(); ++i) run_task(i);
    has_run_ = true;
    bound_.clear();
  }
  last_run_.end = access.finish();
  for (const auto& [blob, operand] : trace_.outputs) blob->set(tensor_of(operand));
  return true;
}

}  // namespace doppio::replay
