#include "doppio/exec/plan/stretch.h"
#include "doppio/base/finally.h"

namespace doppio::plan {

SegmentBuilder::SegmentBuilder(const graph::Graph& graph) : graph_(graph), needed_until_(graph.values.size()) {
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const graph::ValueId id : graph.nodes[i].inputs) needed_until_[id] = i + 1;
  }
  for (const graph::ValueId id : graph.outputs) needed_until_[id] = SIZE_MAX;
}

bool SegmentBuilder::is_full() const { return segment_.steps.size() == graph::kMaxTasks / 2; }

bool SegmentBuilder::try_adding(size_t node, Step& step) {
  const auto& [op, position, inputs, outputs, absorbed] = graph_.nodes[node];
  const Schema& schema = step.op().schema();
  if (!schema.is_pure() || !schema.is_inferable() || outputs.empty()) return false;
  bool foreseeable = true;
  bool plannable = !step.falls_back();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = schema.input_port(i);
    const bool known = graph_.values[inputs[i]].constant.holds_tensor() || foreseeable_.contains(inputs[i]);
    foreseeable &= known || port.shape_only;
    plannable &= (known || !port.on_host) && port.unmoved == port.shape_only;
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Port& port = schema.output_port(i);
    plannable &= !port.on_host && !port.bound && (!port.view || (outputs.size() == 1 && port.in_place == 0));
  }
  if (!foreseeable && !plannable) return false;
  if (foreseeable) foreseeable_.insert_range(outputs);
  segment_.steps.push_back(&step);
  segment_.foreseeable.push_back(foreseeable);
  end_ = node + 1;
  return true;
}

Segment SegmentBuilder::take() {
  Segment segment = std::exchange(segment_, {});
  foreseeable_.clear();
  segment.graph = &graph_;
  segment.nodes = std::span(graph_.nodes).first(end_).last(segment.steps.size());
  std::set<graph::ValueId> seen;
  for (const graph::Node& node : segment.nodes) {
    for (const graph::ValueId id : node.inputs) {
      if (!graph_.values[id].constant.holds_tensor() && seen.insert(id).second) segment.inputs.push_back(id);
    }
    for (const graph::ValueId id : node.outputs) {
      seen.insert(id);
      if (needed_until_[id] > end_) segment.outputs.push_back(id);
    }
  }
  return segment;
}

Plan* Stretch::plan_for(std::span<const Tensor> inputs) {
  constexpr size_t kKeptPlans = 16;
  const auto found = std::ranges::find_if(plans_, [&](const Plan& plan) { return plan.suits(inputs); });
  if (found != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, found);
    return &plans_.front();
  }
  std::optional<Schedule> schedule;
  try {
    schedule = infer_schedule(segment_, device_, inputs);
  } catch (const Error&) {
    return nullptr;
  }
  if (!schedule) return nullptr;
  if (plans_.size() == kKeptPlans) plans_.pop_back();
  return &plans_.emplace_front(std::move(*schedule), *segment_.graph->net);
}

bool Stretch::try_running(Profile* profile) {
  const Finally release([&] { inputs_.clear(); });
  for (const Blob* blob : blobs_.inputs) {
    if (!blob->holds_tensor() || blob->stored_tensor().dtype() == DType::String) return false;
    inputs_.push_back(blob->stored_tensor().to(device_));
  }
  Plan* const plan = plan_for(inputs_);
  if (plan == nullptr) return false;
  plan->run(arena_, inputs_, blobs_.outputs, profile);
  for (Blob* blob : blobs_.dying) blob->clear();
  return true;
}

}  // namespace doppio::plan
