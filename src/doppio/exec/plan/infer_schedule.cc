#include "doppio/exec/evaluate.h"
#include "doppio/exec/plan/schedule.h"
#include "doppio/tensor/copy.h"

namespace doppio::plan {
namespace {

using graph::ValueId;

class Inference {
 public:
  Inference(const Segment& segment, Device device, std::span<const Tensor> inputs)
      : segment_(segment), schedule_{device} {
    schedule_.slots.reserve(4 * segment.nodes.size() + inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const View& input = inputs[i];
      slots_[segment.inputs[i]] = add_slot({nullptr, input.dtype(), input.shape(), input.strides()}, Slot::Given);
    }
  }

  std::optional<Schedule> run() {
    for (size_t i = 0; i < segment_.nodes.size(); ++i) {
      position_ = segment_.nodes[i].position;
      const bool foreseen = segment_.foreseeable[i] && try_foreseeing(segment_.nodes[i], *segment_.steps[i]);
      if (!foreseen && !try_adding(segment_.nodes[i], *segment_.steps[i])) return std::nullopt;
    }
    for (const ValueId id : segment_.outputs) schedule_.outputs.push_back(leaving(id));
    const auto has_strings = [](const Slot& slot) { return slot.layout.dtype() == DType::String; };
    if (schedule_.tasks.size() > graph::kMaxTasks || std::ranges::any_of(schedule_.slots, has_strings))
      return std::nullopt;
    return std::move(schedule_);
  }

 private:
  Slot& slot(size_t index) { return schedule_.slots[index]; }

  size_t add_slot(const View& layout, Slot::Home home = Slot::Arena) {
    schedule_.slots.push_back({layout, schedule_.slots.size(), home});
    return schedule_.slots.size() - 1;
  }

  size_t hold(const Tensor& tensor) {
    const size_t index = add_slot({nullptr, tensor.dtype(), tensor.shape(), tensor.strides()}, Slot::Held);
    slot(index).tensor = tensor;
    return index;
  }

  /// Null unless the value is a constant, or was foreseen.
  const Tensor* known(ValueId id) const {
    const Blob& constant = segment_.graph->values[id].constant;
    if (constant.holds_tensor()) return &constant.stored_tensor();
    const auto found = foreseen_.find(id);
    return found != foreseen_.end() ? &found->second : nullptr;
  }

  size_t add_copy(size_t from, const TensorType& type) {
    const size_t to = add_slot(type.at(nullptr));
    slot(to).writer = schedule_.tasks.size();
    slot(slot(from).root).is_read = true;
    schedule_.tasks.push_back({nullptr, position_, {from}, {to}});
    return to;
  }

  /// Shape arithmetic is done now, so that it neither runs nor makes the host wait.
  bool try_foreseeing(const graph::Node& node, const Step& step) {
    constexpr int64_t kMostElements = 4096;
    std::vector<Blob> inputs;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Tensor* const value = known(node.inputs[i]);
      if (value == nullptr && !step.op().schema().input_port(i).shape_only) return false;
      inputs.emplace_back(value != nullptr ? *value : schedule_.stand_in(slots_.at(node.inputs[i])));
    }
    const std::vector<Blob> outputs = evaluate(*node.op, std::move(inputs), kMostElements);
    for (size_t i = 0; i < outputs.size(); ++i) foreseen_[node.outputs[i]] = outputs[i].tensor();
    return !outputs.empty();
  }

  size_t input_slot(ValueId id, const Port& port, bool has_computed_inputs) {
    if (const Tensor* const value = known(id)) {
      const Device device = port.on_host || value->dtype() == DType::String ? Device::cpu() : schedule_.device;
      const bool suits = port.shape_only || (port.strided && value->device() == device);
      return hold(suits ? *value : cached_copy(*value, device, Dims::iota(value->rank())));
    }
    size_t index = slots_.at(id);
    if (port.shape_only) return index;
    // A graph cannot read an input, whose address changes, and all that comes before such a read is left out of it.
    if (schedule_.device.is_gpu() && has_computed_inputs && schedule_.home_of(index) == Slot::Given)
      index = slots_[id] = add_copy(index, TensorType::like(slot(index).layout));
    const View layout = slot(index).layout;
    if (!port.strided && !layout.is_contiguous()) index = add_copy(index, {layout.dtype(), layout.shape()});
    slot(index).movable &= port.strided;
    if (port.padded_axis) slot(index).padded_axis = port.padded_axis;
    return index;
  }

  bool try_adding(const graph::Node& node, Step& step) {
    const Schema& schema = step.op().schema();
    const bool has_computed_inputs = std::ranges::any_of(node.inputs, [&](ValueId id) {
      return known(id) == nullptr && schedule_.home_of(slots_.at(id)) == Slot::Arena;
    });
    Task task{&step, node.position};
    std::vector<Tensor> tensors;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (schema.input_port(i).on_host && known(node.inputs[i]) == nullptr) return false;
      const size_t index =
          task.inputs.emplace_back(input_slot(node.inputs[i], schema.input_port(i), has_computed_inputs));
      tensors.push_back(slot(index).tensor.defined() ? slot(index).tensor : schedule_.stand_in(index));
    }
    std::vector<const Tensor*> inputs(tensors.size());
    std::ranges::transform(tensors, inputs.begin(), [](const Tensor& tensor) { return &tensor; });
    const std::vector<View> layouts = step.layouts_for(inputs);

    task.idle = schema.output_port(0).view;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (schema.output_port(i).on_host) return false;
      const size_t index = task.outputs.emplace_back(slots_[node.outputs[i]] = add_slot(layouts[i]));
      slot(index).writer = schedule_.tasks.size();
      slot(index).movable = schema.output_port(i).strided;
    }
    if (task.idle) {
      make_view(task, step, inputs);
    } else {
      for (const size_t index : task.inputs) slot(slot(index).root).is_read = true;
    }
    schedule_.tasks.push_back(std::move(task));
    return true;
  }

  /// Running the operator shows where its output lies in its first input, which must then stay where it is.
  void make_view(const Task& task, Step& step, Inputs inputs) {
    Tensor view;
    step.run_planned({}, inputs, {&view, 1});
    Slot& base = slot(task.inputs[0]);
    std::byte* const address = base.layout.raw() + (view.raw() - inputs[0]->raw());
    slot(task.outputs[0]).layout = {address, view.dtype(), view.shape(), view.strides()};
    slot(task.outputs[0]).root = base.root;
    base.movable = false;
  }

  size_t leaving(ValueId id) {
    if (const Tensor* const value = known(id)) return hold(*value);
    size_t index = slots_.at(id);
    if (schedule_.home_of(index) != Slot::Arena) return index;
    // Whatever touches an output is left out of the graph too, so only a copy does.
    if (schedule_.device.is_gpu() && slot(slot(index).root).is_read)
      index = add_copy(index, TensorType::like(slot(index).layout));
    Slot& root = slot(slot(index).root);
    root.home = Slot::Fresh;
    root.movable = false;
    return index;
  }

  const Segment& segment_;
  Schedule schedule_;
  std::map<ValueId, size_t> slots_;
  std::map<ValueId, Tensor> foreseen_;
  size_t position_ = 0;
};

}  // namespace

Tensor Schedule::stand_in(size_t slot) const {
  return {slots[slot].layout, std::make_shared<Storage>(device, nullptr, 0, nullptr, Access::Write)};
}

std::optional<Schedule> infer_schedule(const Segment& segment, Device device, std::span<const Tensor> inputs) {
  return Inference(segment, device, inputs).run();
}

}  // namespace doppio::plan
