#include "doppio/exec/step.h"

#include <algorithm>

#include "doppio/ops/registry.h"
#include "doppio/tensor/copy.h"

namespace doppio {
namespace {

bool contains(const std::vector<Blob*>& blobs, const Blob* blob) {
  return std::ranges::find(blobs, blob) != blobs.end();
}

/// Lets go of a run's tensors however the run ends.
struct Cleanup {
  std::vector<Tensor>& moved;
  std::vector<Tensor>& outputs;
  Context& context;
  ~Cleanup() {
    context.end();
    moved.clear();
    outputs.clear();
  }
};

}  // namespace

Step::Step(const OperatorDef& definition, Target target, std::optional<uint32_t> random_seed, uint64_t position)
    : op_(operators().at(definition.type).make(&definition)),
      output_count_(op_->schema().check_arity()),
      target_(target),
      context_(random_seed, position) {
  require_device(target.device);
  if (op_->schema().is_host_only()) target_ = {};
  moved_.reserve(definition.inputs.size());  // so that pointers into it stay valid
}

Target Step::gather_inputs(const Binding& blobs) {
  const Schema& schema = op_->schema();
  Target target = target_;
  inputs_.clear();
  for (const Blob* blob : blobs.inputs) {
    inputs_.push_back(&blob->tensor());
    if (inputs_.back()->dtype() == DType::String && !schema.input_port(inputs_.size() - 1).shape_only) target = {};
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Port& port = schema.input_port(i);
    const Tensor& given = *inputs_[i];
    const Device device = port.on_host ? Device::cpu() : target.device;
    if (port.shape_only || (given.device() == device && (port.strided || given.is_contiguous()))) continue;
    // A copy on another device, or of a weight, is worth keeping for the next run.
    const bool keep = given.device() != device || port.weight;
    inputs_[i] = &moved_.emplace_back(keep ? cached_copy(given, device, Dims::iota(given.rank())) : given.clone());
  }
  return target;
}

const Tensor* Step::find_in_place(const Binding& blobs, size_t index, const View& wanted, Device device) const {
  for (size_t i = 0; i < std::min(op_->schema().output_port(index).in_place, inputs_.size()); ++i) {
    const Blob* blob = blobs.inputs[i];
    const Tensor& input = *inputs_[i];
    const bool replaced = blob == blobs.outputs[index] || contains(blobs.dying, blob);
    if (replaced && &input == &blob->tensor() && input.is_sole_owner() && input.device() == device &&
        input.dtype() == wanted.dtype() && input.shape() == wanted.shape() && input.strides() == wanted.strides() &&
        std::ranges::count(blobs.inputs, blob) == 1) {
      return &input;
    }
  }
  return nullptr;
}

Tensor Step::make_output(const Binding& blobs, size_t index, Device device) {
  const Port& port = op_->schema().output_port(index);
  const TensorType& type = types_[index];
  const int64_t count = checked_count(type.shape);
  if (port.view) return {};
  if (port.on_host) device = Device::cpu();
  if (port.in_place > 0) {
    if (const Tensor* input = find_in_place(blobs, index, type.at(nullptr), device)) return *input;
  }
  const Blob* blob = blobs.outputs[index];
  if (blob->holds_tensor() && !contains(blobs.inputs, blob)) {
    const Tensor& last = blob->tensor();
    const Storage& storage = last.storage();
    if (last.is_sole_owner() && storage.device() == device && last.dtype() == type.dtype &&
        storage.bytes() == count * item_size(type.dtype)) {
      return {type.at(storage.data()), last.shared_storage()};
    }
  }
  auto storage = std::make_shared<Storage>(device, type.dtype, count);
  const View view = type.at(storage->data());
  return {view, std::move(storage)};
}

void Step::run(const Binding& blobs) {
  const Cleanup cleanup{moved_, outputs_, context_};
  const Schema& schema = op_->schema();
  const Target target = gather_inputs(blobs);
  types_.clear();
  op_->infer(target, inputs_, types_);
  for (size_t i = 0; i < output_count_; ++i) outputs_.push_back(make_output(blobs, i, target.device));

  StreamAccess access(Stream::current(target.device));
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Port& port = schema.input_port(i);
    if (!port.shape_only && !port.on_host) access.reads(*inputs_[i]);
  }
  for (const Tensor& output : outputs_) {
    if (!output.defined()) continue;
    output.device() == target.device ? access.writes(output) : output.storage().begin(Access::Write, Stream());
  }
  context_.begin(target, access);
  op_->run(context_, inputs_, outputs_);
  access.finish();
  if (target.device.is_cpu() && may_have_fault()) raise_fault();

  for (size_t i = 0; i < output_count_; ++i) blobs.outputs[i]->set(std::move(outputs_[i]));
  for (Blob* blob : blobs.dying) blob->clear();
}

std::vector<TensorType> Step::infer(const Binding& blobs) {
  const Cleanup cleanup{moved_, outputs_, context_};
  const Target target = gather_inputs(blobs);
  std::vector<TensorType> types;
  op_->infer(target, inputs_, types);
  types.resize(output_count_);
  return types;
}

std::string describe_inputs(const OperatorDef& definition, const Binding& blobs) {
  constexpr size_t kListed = 8;
  std::vector<std::string> entries;
  for (size_t i = 0; i < blobs.inputs.size(); ++i) {
    const Blob& blob = *blobs.inputs[i];
    const std::string name = definition.inputs[i].empty() ? "" : text("\"{}\" ", definition.inputs[i]);
    entries.push_back(name + (blob.holds_tensor() ? to_string(blob.tensor()) : "with no tensor"));
  }
  return entries.empty() ? "" : text("; inputs: {}", joined(entries, kListed));
}

}  // namespace doppio
