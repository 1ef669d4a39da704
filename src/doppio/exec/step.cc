#include "doppio/exec/step.h"

#include <algorithm>
#include <mutex>

#include <thread>
#include "doppio/base/finally.h"
#include "doppio/exec/net.h"
#include "doppio/op/blob_lock.h"
#include "doppio/ops/registry.h"
#include "doppio/tensor/copy.h"

namespace doppio {
namespace {

/// Stands for an input that is not a tensor.
const Tensor kNoTensor{};
const Binding kNoBlobs{};

/// The sizes beside a zero may be too large to loop over, or to allocate scratch for.
bool is_vast_and_empty(const Tensor& tensor) {
  constexpr int64_t kVast = 1 << 20;
  int64_t span = 1;
  for (const int64_t size : tensor.shape()) span *= std::max<int64_t>(size, 1);
  return tensor.count() == 0 && span > kVast;
}

/// With nothing to write, an operator runs only for its checks, and not where those would be endless.
void run_unless_idle(Operator& op, Context& context, Inputs inputs, Outputs outputs) {
  const auto is_empty = [](const Tensor& tensor) { return tensor.defined() && tensor.count() == 0; };
  const bool idle = std::ranges::all_of(outputs, is_empty) && op.schema().is_pure() &&
                    std::ranges::none_of(op.schema().outputs(), &Port::view) &&
                    (std::ranges::any_of(outputs, is_vast_and_empty) ||
                     std::ranges::any_of(inputs, [](const Tensor* input) { return is_vast_and_empty(*input); }));
  if (!idle) op.run(context, inputs, outputs);
}

}  // namespace

Step::Step(const OperatorDef& definition, const Placement& placement)
    : definition_(&definition),
      placement_(placement),
      op_(operators().make(definition)),
      output_count_(op_->schema().check_arity()),
      target_(op_->schema().is_host_only() ? Target() : placement.target),
      context_(placement.random_seed, placement.position, placement.surroundings) {
  require_device(placement.target.device);
  if (target_.device.is_gpu()) require_precision(target_.precision, target_.device);
  const Schema& schema = op_->schema();
  for (size_t i = 0; i < definition.inputs.size(); ++i) {
    if (schema.input_port(i).locks) mutex_input_ = i;
    types_are_stable_ &= !schema.input_port(i).on_host;
  }
  acts_outside_ = schema.is_users() || schema.has_effect() || !schema.bodies().empty();
  const auto reaches_blob = [](const Port& port) { return port.object || (port.view && port.in_place > 0); };
  needs_lock_ =
      std::ranges::any_of(schema.inputs(), reaches_blob) || std::ranges::any_of(schema.outputs(), reaches_blob);
  has_views_ = std::ranges::any_of(schema.outputs(), &Port::view);
}

void Step::prepare(Workspace& workspace) {
  uint32_t bodies = 0;
  const auto build = [&](Body& body, Workspace& blobs) {
    constexpr uint32_t kScatter = 0x9e3779b1;  // keeps the positions of different bodies apart
    Placement inherited = placement_;
    inherited.position = (placement_.position * 4 + ++bodies) * kScatter;
    if (!body.net) return;
    const auto net = std::make_shared<Net>(body.net, blobs, inherited);
    body_falls_back_ |= net->falls_back();
    body.run = [net] { net->run_as_body(); };
  };
  op_->prepare({*definition_, workspace, build});
}

Target Step::gather_inputs(const Binding& blobs) {
  const Schema& schema = op_->schema();
  Target target = target_;
  inputs_.resize(blobs.inputs.size());
  moved_.clear();  // `infer` leaves its copies
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Port& port = schema.input_port(i);
    inputs_[i] = port.object ? &kNoTensor : &blobs.inputs[i]->stored_tensor();
    if (inputs_[i]->dtype() == DType::String && !port.unmoved) target = {};
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Port& port = schema.input_port(i);
    const Tensor& given = *inputs_[i];
    const Device device = port.on_host ? Device::cpu() : target.device;
    if (port.unmoved || port.object || (given.device() == device && (port.strided || given.is_contiguous()))) continue;
    // A copy on another device, or of a weight, is worth keeping for the next run, unless an output could show it.
    const bool keep = ((given.device() != device && placement_.inputs_recur) || port.weight) && !has_views_;
    moved_.reserve(inputs_.size());  // so that pointers into it stay valid
    inputs_[i] =
        &moved_.emplace_back(keep ? cached_copy(given, device, Dims::iota(given.rank())) : given.clone_to(device));
  }
  return target;
}

void Step::infer_types(const Target& target) {
  const auto unchanged = [](const View& before, const Tensor* now) { return before.same_type_as(*now); };
  if (!layouts_.empty() && types_are_stable_ && std::ranges::equal(inferred_from_, inputs_, unchanged)) return;
  layouts_.clear();
  types_.clear();
  op_->infer(target, inputs_, types_);
  for (size_t i = 0; i < output_count_; ++i) {
    const Port& port = op_->schema().output_port(i);
    if (i == types_.size() && (port.object || port.view)) types_.emplace_back();
    require(i < types_.size(), "infer gave {} types for {} outputs", types_.size(), output_count_);
    checked_count(types_[i].shape);
  }
  for (size_t i = 0; i < output_count_; ++i) layouts_.push_back(types_[i].at(nullptr));
  inferred_from_.clear();
  for (const Tensor* input : inputs_) inferred_from_.push_back(*input);
}

/// An input that the output may overwrite, because the step replaces it and nothing else can see it.
const Tensor* Step::find_replaceable(const Binding& blobs, size_t index, FunctionRef<bool(const Tensor&)> suits) const {
  const Port& port = op_->schema().output_port(index);
  for (size_t i = port.in_place_from; i < std::min(port.in_place_from + port.in_place, inputs_.size()); ++i) {
    const Blob* blob = blobs.inputs[i];
    const Tensor& input = *inputs_[i];
    const bool replaced = blob == blobs.outputs[index] || std::ranges::contains(blobs.dying, blob);
    if (replaced && &input == &blob->stored_tensor() && input.is_sole_owner() && suits(input) &&
        std::ranges::count(blobs.inputs, blob) == 1) {
      return &input;
    }
  }
  return nullptr;
}

Tensor Step::make_output(const Binding& blobs, size_t index, Device device, bool may_reuse) {
  const Schema& schema = op_->schema();
  const Port& port = schema.output_port(index);
  const View& layout = layouts_[index];
  if (port.on_host || layout.dtype() == DType::String) device = Device::cpu();
  // An operator that fails half way must not have spoilt what the blobs held: a fallback, or one of the user's.
  if (may_reuse && port.in_place > 0 && !falls_back()) {
    const auto suits = [&](const Tensor& input) {
      return port.view || (input.device() == device && input.same_type_as(layout));
    };
    if (const Tensor* input = find_replaceable(blobs, index, suits)) return *input;
  }
  if (port.view || port.object) return {};
  const Blob* blob = blobs.outputs[index];
  if (may_reuse && blob->holds_tensor() && !schema.is_users() && !std::ranges::contains(blobs.inputs, blob)) {
    const Tensor& last = blob->stored_tensor();
    if (last.is_sole_owner() && last.device() == device && last.same_type_as(layout)) return last;
  }
  auto storage = std::make_shared<Storage>(device, layout.dtype(), layout.count());
  const View view(storage->data(), layout.dtype(), layout.shape(), layout.strides());
  return {view, std::move(storage)};
}

/// Other threads may replace the input blobs meanwhile.
void Step::run_without_lock() {
  held_.reserve(inputs_.size());
  for (const Tensor*& input : inputs_) input = &held_.emplace_back(*input);
  placement_.surroundings.lock->lend_to_compute([&] { run_unless_idle(*op_, context_, inputs_, outputs_); });
}

void Step::execute(const Binding& blobs, bool beside_others, std::optional<Observer> observer) {
  const Schema& schema = op_->schema();
  const Target target = gather_inputs(blobs);
  infer_types(target);
  for (size_t i = 0; i < output_count_; ++i) outputs_.push_back(make_output(blobs, i, target.device, !beside_others));

  StreamAccess access(target.device.is_cpu() ? Stream() : Stream::current(target.device));
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Port& port = schema.input_port(i);
    if (port.unmoved || port.object) continue;
    port.on_host ? inputs_[i]->storage().begin(Access::Read, Stream()) : access.reads(*inputs_[i]);
  }
  for (const Tensor& output : outputs_) {
    if (!output.defined()) continue;
    output.device() == target.device ? access.writes(output) : output.storage().begin(Access::Write, Stream());
  }
  context_.begin(target, access, blobs);
  const bool may_use_workspace = schema.is_users() && placement_.surroundings.lock && !needs_lock_;
  beside_others || may_use_workspace ? run_without_lock() : run_unless_idle(*op_, context_, inputs_, outputs_);
  if (target.device.is_gpu()) {
    access.finish();
  } else if (may_have_fault()) {
    raise_fault();
  }

  for (size_t i = 0; i < output_count_; ++i)
    require(outputs_[i].defined() || schema.output_port(i).object, "output {} was not set", i);
  if (observer && target.device.is_gpu() && !beside_others) (*observer)(inputs_, outputs_);
  for (size_t i = 0; i < output_count_; ++i) {
    const Port& port = schema.output_port(i);
    if (port.object) continue;
    const bool stays = port.on_host || outputs_[i].dtype() == DType::String;
    blobs.outputs[i]->set(std::move(outputs_[i]), stays ? Device::cpu() : placement_.target.device);
  }
  for (Blob* blob : blobs.dying) blob->clear();
}

/// The common case of a small host operator: its inputs are as they were, and its one output can be written where it
/// is.
bool Step::try_repeat(const Binding& blobs) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (!inputs_[i]->defined() || !inputs_[i]->device().is_cpu() || !inferred_from_[i].same_type_as(*inputs_[i]))
      return false;
  }
  Tensor* output = blobs.outputs[0]->host_tensor();
  if (output == nullptr || !(has_views_ || (output->is_sole_owner() && output->same_type_as(layouts_[0]))))
    return false;

  StreamAccess access({});
  for (const Tensor* input : inputs_) access.reads(*input);
  if (!has_views_) access.writes(*output);
  context_.begin(target_, access, blobs);
  run_unless_idle(*op_, context_, inputs_, {output, 1});
  if (may_have_fault()) raise_fault();
  return true;
}

bool Step::is_repeatable(const Binding& blobs) const {
  const Schema& schema = op_->schema();
  const auto is_special = [](const Port& port) {
    return port.object || port.unmoved || port.bound || (port.view && port.in_place > 0);
  };
  return placement_.target.device.is_cpu() && types_are_stable_ && !acts_outside_ && output_count_ == 1 &&
         moved_.empty() && blobs.dying.empty() && !std::ranges::contains(blobs.inputs, blobs.outputs[0]) &&
         std::ranges::none_of(schema.inputs(), is_special) && !is_special(schema.outputs()[0]);
}

void Step::release() {
  context_.end();
  moved_.clear();
  held_.clear();
  outputs_.clear();
}

void Step::run(const Binding& blobs, std::optional<Observer> observer) {
  const bool wanted = placement_.surroundings.lock && placement_.surroundings.lock->is_wanted();
  if (wanted && needs_lock_) context_.wait([] { std::this_thread::yield(); });
  std::shared_ptr<std::mutex> mutex;  // outlives the lock even if the step clears its blob
  std::unique_lock<std::mutex> lock;
  if (mutex_input_) {
    mutex = blobs.inputs[*mutex_input_]->share<std::mutex>();
    lock = std::unique_lock(*mutex);
  }
  try {
    if (repeatable_ && !wanted && try_repeat(blobs)) return context_.end();
    repeatable_ = false;
    execute(blobs, wanted && !needs_lock_, observer);
    repeatable_ = !wanted && is_repeatable(blobs);
  } catch (...) {
    release();
    rethrow_with(describe_inputs(blobs));
  }
  release();
}

std::vector<View> Step::layouts_for(Inputs inputs) {
  repeatable_ = false;
  inputs_.assign_range(inputs);
  infer_types(target_);
  return layouts_;
}

void Step::run_planned(Stream stream, Inputs inputs, Outputs outputs) {
  if (!types_are_stable_) op_->schema().accept(inputs);  // another plan may have set the attributes that inputs give
  StreamAccess access(stream);
  context_.begin(target_, access, kNoBlobs);
  const Finally end([&] { context_.end(); });
  run_unless_idle(*op_, context_, inputs, outputs);
  if (target_.device.is_cpu() && may_have_fault()) raise_fault();
}

void Step::expect_fault(StreamAccess& access) {
  context_.begin(target_, access, kNoBlobs);
  context_.fault();
}

std::vector<TensorType> Step::infer(const Binding& blobs) {
  repeatable_ = false;
  try {
    require(op_->schema().is_inferable(), "its outputs are known only once it has run");
    infer_types(gather_inputs(blobs));
  } catch (...) {
    rethrow_with(describe_inputs(blobs));
  }
  return {types_.begin(), types_.begin() + static_cast<ptrdiff_t>(output_count_)};
}

std::string Step::describe_inputs(const Binding& blobs) const {
  constexpr size_t kListed = 8;
  if (!op_->schema().bodies().empty()) return "";  // the operator that failed inside has named its own
  std::vector<std::string> entries;
  for (size_t i = 0; i < blobs.inputs.size(); ++i) {
    const std::string& name = definition_->inputs[i];
    entries.push_back((name.empty() ? "" : text("\"{}\" ", name)) + to_string(*blobs.inputs[i]));
  }
  return entries.empty() ? "" : text("; inputs: {}", joined(entries, kListed));
}

}  // namespace doppio
