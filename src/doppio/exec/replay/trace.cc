#include "doppio/exec/replay/trace.h"

#include "doppio/base/integers.h"
#include "doppio/graph/memory_plan.h"

namespace doppio::replay {
namespace {

bool share_memory(const Tensor& a, const Tensor& b) { return a.shared_storage() == b.shared_storage(); }

View at_offset(const View& view, ptrdiff_t offset) {
  return {reinterpret_cast<void*>(offset), view.dtype(), view.shape(), view.strides()};  // NOLINT(*-no-int-to-ptr)
}

}  // namespace

bool Trace::can_add(const Schema& schema, const Binding& blobs, Inputs used, Outputs made) const {
  if (tasks.size() + used.size() + made.size() >= graph::kMaxTasks) return false;
  for (size_t i = 0; i < used.size(); ++i) {
    const Port& port = schema.input_port(i);
    const Tensor& given = blobs.inputs[i]->stored_tensor();
    if (given.dtype() == DType::String || port.unmoved != port.shape_only) return false;
    const bool crosses = !port.shape_only && given.device() != used[i]->device();
    if (crosses && (port.on_host || outputs.contains(blobs.inputs[i]))) return false;
  }
  for (size_t i = 0; i < made.size(); ++i) {
    const Port& port = schema.output_port(i);
    const auto holds_it = [&](const Tensor& other) { return share_memory(other, made[i]); };
    if (port.bound || made[i].dtype() == DType::String || port.on_host != made[i].device().is_cpu()) return false;
    if (!port.view) continue;
    if (port.on_host || made[i].device() != device) return false;
    const bool follows = port.in_place > 0 ? made[i].same_type_as(*used[port.in_place_from])
                                           : holds_it(*used[0]) || (i > 0 && holds_it(made[0]));
    if (!follows) return false;
  }
  return true;
}

Operand Trace::operand_of(const Tensor& tensor) {
  const Storage& storage = tensor.storage();
  const auto [found, added] = buffer_of_.try_emplace(&storage, buffers.size());
  if (!added && buffers[found->second].storage.expired()) found->second = buffers.size();
  if (found->second == buffers.size()) buffers.push_back({tensor.shared_storage(), storage.bytes()});
  return {found->second, at_offset(tensor, tensor.raw() - storage.data())};
}

Operand Trace::written(Operand operand) {
  buffers[*operand.buffer].is_written = true;
  return operand;
}

Operand Trace::add_input(const Port& port, Blob* blob, const Tensor& used, size_t position) {
  const Tensor& given = blob->stored_tensor();
  Operand read = port.shape_only ? Operand{.constant = Tensor::borrow(at_offset(used, 0), used.device(), nullptr)}
                 : port.on_host  ? Operand{.constant = used.clone()}
                                 : operand_of(given.device() == device ? given : used);
  const auto is_this = [&](size_t input) { return inputs[input].blob == blob; };
  if (!outputs.contains(blob) && !(read.buffer && std::ranges::any_of(buffers[*read.buffer].inputs, is_this))) {
    if (read.buffer) buffers[*read.buffer].inputs.push_back(inputs.size());
    inputs.push_back({blob, given, given.device(), read, port.on_host && !port.shape_only});
  }
  if (!read.buffer || given.device() != device || share_memory(given, used)) return read;
  // The step made it contiguous. That copy may be a kept one, which must not be written.
  buffers.push_back({{}, used.bytes(), true});
  const Operand dense{buffers.size() - 1, at_offset(used, 0)};
  tasks.push_back({nullptr, position, {read}, {dense}});
  return dense;
}

bool Trace::try_adding(Step& step, size_t position, const Binding& blobs, Inputs used, Outputs made) {
  const Schema& schema = step.op().schema();
  if (!can_add(schema, blobs, used, made)) return false;
  Task task{&step, position};
  for (size_t i = 0; i < used.size(); ++i)
    task.inputs.push_back(add_input(schema.input_port(i), blobs.inputs[i], *used[i], position));

  bool works = false;
  for (size_t i = 0; i < made.size(); ++i) {
    const Port& port = schema.output_port(i);
    Operand& result = outputs[blobs.outputs[i]];
    if (port.on_host) {
      result = {.constant = made[i]};
      task.outputs.push_back({.constant = made[i].clone()});
    } else if (port.view && port.in_place == 0) {
      result = share_memory(made[i], *used[0]) ? task.inputs[0] : task.outputs[0];
      const Tensor& base = share_memory(made[i], *used[0]) ? *used[0] : made[0];
      result.layout =
          at_offset(made[i], static_cast<ptrdiff_t>(address_of(result.layout.raw())) + (made[i].raw() - base.raw()));
      task.outputs.emplace_back();
    } else {
      works = true;
      const bool in_place = port.view && share_memory(made[i], *used[port.in_place_from]);
      result = task.outputs.emplace_back(written(in_place ? task.inputs[port.in_place_from] : operand_of(made[i])));
      if (port.view && !in_place) tasks.push_back({nullptr, position, {task.inputs[port.in_place_from]}, {result}});
    }
  }
  if (works) tasks.push_back(std::move(task));
  ++steps;
  return true;
}

}  // namespace doppio::replay
