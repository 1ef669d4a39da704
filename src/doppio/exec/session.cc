#include "doppio/exec/session.h"

#include "doppio/base/integers.h"
#include "doppio/tensor/batch.h"

namespace doppio {

Session::Session(const graph::Graph& graph, Target target, bool planned, std::shared_ptr<const Files> files)
    : graph_(graph),
      device_(target.device),
      blobs_(graph.values.size()),
      executor_(graph.net, {.target = target, .binding = true, .surroundings = {std::move(files)}}) {
  std::ranges::transform(graph.values, blobs_.begin(), &graph::Value::constant);
  auto dying = last_uses(graph);
  for (auto& ids : dying) std::erase_if(ids, [&](graph::ValueId id) { return !graph.values[id].constant.empty(); });

  plan::SegmentBuilder builder(graph);
  size_t first_entry = 0;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const graph::Node& node = graph.nodes[i];
    if (builder.empty()) first_entry = executor_.size();
    Step& step = has_bodies(*node.op)
                     ? add_with_bodies(node, blobs_of(dying[i]))
                     : executor_.add(*node.op, node.position,
                                     {blobs_of(node.inputs), blobs_of(node.outputs), blobs_of(dying[i])}, nullptr);
    falls_back_.push_back(step.falls_back());
    const bool added = planned && !has_bodies(*node.op) && builder.try_adding(i, step);
    if (!builder.empty() && (!added || builder.is_full() || i + 1 == graph.nodes.size()))
      add_stretch(builder.take(), first_entry, dying);
  }
}

void Session::add_stretch(plan::Segment segment, size_t first_entry,
                          const std::vector<std::vector<graph::ValueId>>& dying) {
  const std::set<graph::ValueId> inputs(segment.inputs.begin(), segment.inputs.end());
  Binding blobs{blobs_of(segment.inputs), blobs_of(segment.outputs), {}};
  for (const graph::Node& node : segment.nodes) {
    for (const graph::ValueId id : dying[&node - graph_.nodes.data()]) {
      if (inputs.contains(id)) blobs.dying.push_back(&blobs_[id]);
    }
  }
  const size_t count = segment.nodes.size();
  plan::Stretch& stretch = stretches_.emplace_back(std::move(segment), std::move(blobs), device_, arena_);
  executor_.add_shortcut(first_entry, count, [&stretch](Profile* profile) { return stretch.try_running(profile); });
}

void Session::clear() {
  std::ranges::transform(graph_.values, blobs_.begin(), &graph::Value::constant);
  for (Workspace& scope : scopes_) {
    for (const std::string& name : scope.names()) scope.create(name).clear();
  }
}

std::vector<Tensor> Session::upload(std::span<const Tensor> inputs, std::span<const DType> dtypes) {
  constexpr int64_t kWorthAStream = 2 * kMiB;
  const bool from_host = std::ranges::all_of(inputs, [](const Tensor& input) { return input.device().is_cpu(); });
  const bool large = std::ranges::any_of(inputs, [](const Tensor& input) { return input.bytes() >= kWorthAStream; });
  if (device_.is_cpu() || !from_host || !large) return to_device(inputs, dtypes, device_);
  // Uploads may run one call ahead of the GPU, and not further, since each takes memory.
  std::exchange(before_upload_, Stream::current(device_).record()).wait();
  if (!upload_stream_) upload_stream_ = Stream::create(device_);
  const StreamScope scope(*upload_stream_);
  return to_device(inputs, dtypes, device_);
}

std::vector<Blob*> Session::blobs_of(std::span<const graph::ValueId> ids) {
  std::vector<Blob*> bound;
  bound.reserve(ids.size());
  for (const graph::ValueId id : ids) bound.push_back(&blobs_[id]);
  return bound;
}

/// Bodies know blobs by name, so the node runs in a workspace of its own, which its values enter and leave.
Step& Session::add_with_bodies(const graph::Node& node, std::vector<Blob*> dying) {
  Workspace& scope = scopes_.emplace_back();
  std::vector<std::pair<Blob*, const Blob*>> entering;
  std::vector<std::pair<Blob*, const Blob*>> leaving;
  entering.reserve(node.inputs.size());
  leaving.reserve(node.outputs.size());
  for (const graph::ValueId id : node.inputs) entering.emplace_back(&scope.create(graph_.values[id].name), &blobs_[id]);
  for (const graph::ValueId id : node.outputs) leaving.emplace_back(&blobs_[id], &scope.create(graph_.values[id].name));
  Binding named;
  for (const std::string& name : node.op->inputs) named.inputs.push_back(&scope.create(name));
  for (const std::string& name : node.op->outputs) named.outputs.push_back(&scope.create(name));

  executor_.add_moves(std::move(entering), {});
  Step& step = executor_.add(*node.op, node.position, std::move(named), &scope);
  for (const std::string& name : scope.names()) dying.push_back(&scope.create(name));
  executor_.add_moves(std::move(leaving), std::move(dying));
  return step;
}

}  // namespace doppio
