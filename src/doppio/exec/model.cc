#include "doppio/exec/model.h"

#include "doppio/exec/net.h"
#include "doppio/formats/caffe2.h"
#include "doppio/graph/dtypes.h"
#include "doppio/ops/registry.h"
#include "doppio/tensor/batch.h"

namespace doppio {

/// What one running call needs to itself: a blob per value, and its own operators.
struct Model::Session {
  Session(const graph::Graph& graph, Target target) : blobs(graph.values.size()), executor(graph.net) {
    const auto bind = [&](const std::vector<graph::ValueId>& ids) {
      std::vector<Blob*> bound;
      bound.reserve(ids.size());
      for (const graph::ValueId id : ids) bound.push_back(&blobs[id]);
      return bound;
    };
    const auto dying = last_uses(graph);
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      const graph::Node& node = graph.nodes[i];
      places.push_back(
          executor.add(node.position, target, {bind(node.inputs), bind(node.outputs), bind(dying[i])}).device());
    }
  }

  std::vector<Blob> blobs;
  Executor executor;
  std::vector<Device> places;  // of each node
};

Model::Model(NetDef predict, NetDef init, const ModelOptions& options)
    : program_(std::move(predict), std::move(init), options.outputs),
      target_{options.device, options.precision},
      input_names_(program_.names_of(program_.inputs)),
      output_names_(program_.names_of(program_.graph.outputs)) {
  const graph::Graph& graph = program_.graph;
  program_.unsupported().raise(label_of(*graph.net));
  require_device(target_.device);
  require_precision(target_.precision, target_.device);
  idle_sessions_.push_back(take_session());
  for (size_t i = 0; i < graph.nodes.size() && options.strict; ++i) {
    if (idle_sessions_[0]->places[i] != target_.device)
      fail("{}: it runs on the host, which strict mode refuses", label_of(*graph.net, graph.nodes[i].position));
  }
  load_weights();
}

Model::~Model() = default;

void Model::load_weights() {
  const graph::Graph& graph = program_.graph;
  Workspace workspace;
  Net(std::exchange(program_.init, {}), workspace, target_).run();
  std::vector<std::optional<DType>> dtypes(graph.values.size());
  for (const graph::ValueId id : graph.free_values()) {
    const std::string& name = graph.values[id].name;
    const bool is_input = std::ranges::binary_search(program_.inputs, id);
    slots_[name] = {id, is_input ? Tensor() : workspace.tensor(name)};
    if (!is_input) dtypes[id] = slots_[name].weight.dtype();
  }
  const std::vector<bool> narrowed = graph::wants_float32(graph, dtypes, operators());
  for (auto& [name, slot] : slots_) slot.wants_float32 = narrowed[slot.id];
}

std::unique_ptr<Model::Session> Model::take_session() const {
  std::unique_lock lock(mutex_);
  if (idle_sessions_.empty()) {
    lock.unlock();
    return std::make_unique<Session>(program_.graph, target_);
  }
  std::unique_ptr<Session> session = std::move(idle_sessions_.back());
  idle_sessions_.pop_back();
  return session;
}

void Model::feed(Session& session, const NamedTensors& inputs) const {
  constexpr size_t kListed = 8;
  const NetDef& net = *program_.graph.net;
  std::vector<Tensor> given;
  std::vector<DType> dtypes;
  std::vector<Blob*> blobs;
  for (const auto& [name, tensor] : inputs) {
    const auto slot = slots_.find(name);
    if (slot == slots_.end()) {
      fail("{}: \"{}\" is not an input; {}", label_of(net), name,
           input_names_.empty() ? "the net takes none, so it may be the init net"
                                : "the inputs are " + joined(input_names_, kListed));
    }
    Blob& blob = session.blobs[slot->second.id];
    if (!blob.empty()) fail("{}: input \"{}\" is given twice", label_of(net), name);
    blob.set(tensor);
    if (tensor.dtype() == DType::String) continue;
    given.push_back(tensor);
    dtypes.push_back(tensor.dtype() == DType::Float64 && slot->second.wants_float32 ? DType::Float32 : tensor.dtype());
    blobs.push_back(&blob);
  }
  std::vector<std::string_view> missing;
  for (const auto& [name, slot] : slots_) {
    Blob& blob = session.blobs[slot.id];
    if (blob.empty()) slot.weight.defined() ? blob.set(slot.weight) : missing.push_back(name);
  }
  if (!missing.empty()) {
    const bool no_weights = slots_.size() == input_names_.size() && missing.size() > 1;
    fail("{}: missing input: {}{}", label_of(net), joined(missing, kListed),
         no_weights ? "; if these are weights, give the init net" : "");
  }
  std::vector<Tensor> placed = to_device(given, dtypes, target_.device);
  for (size_t i = 0; i < blobs.size(); ++i) blobs[i]->set(std::move(placed[i]));
}

NamedTensors Model::run(const NamedTensors& inputs) const {
  // A session that an error interrupts is dropped, with all that it holds.
  std::unique_ptr<Session> session = take_session();
  feed(*session, inputs);
  session->executor.run();

  NamedTensors results;
  for (size_t i = 0; i < output_names_.size(); ++i) {
    Blob& blob = session->blobs[program_.graph.outputs[i]];
    const Tensor& value = blob.tensor();
    results.emplace_back(output_names_[i], value.is_sole_owner() && value.is_contiguous() ? value : value.clone());
    blob.clear();
  }
  const std::scoped_lock lock(mutex_);
  idle_sessions_.push_back(std::move(session));
  return results;
}

std::string Model::explain() const {
  const graph::Graph& graph = program_.graph;
  const std::unique_ptr<Session> session = take_session();
  int64_t weight_bytes = 0;
  for (const auto& [name, slot] : slots_) weight_bytes += slot.weight.defined() ? slot.weight.bytes() : 0;
  std::string out = text("{} on {} in {}: {} steps, {} bytes of weights\ninputs:  {}\noutputs: {}\n",
                         label_of(*graph.net), target_.device, target_.precision, graph.nodes.size(), weight_bytes,
                         joined(input_names_), joined(output_names_));
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const OperatorDef& op = graph.definition(graph.nodes[i]);
    const std::string place = session->places[i] == target_.device ? to_string(target_.device) : "host";
    out += text("{:>5}  {:<7} {}({}) -> {}\n", graph.nodes[i].position, place, op.type, joined(op.inputs),
                joined(op.outputs));
  }
  return out;
}

Model load(const std::filesystem::path& predict, const std::filesystem::path& init, const ModelOptions& options) {
  NetDef predict_net = formats::read_net(predict);
  return {std::move(predict_net), init.empty() ? NetDef() : formats::read_net(init), options};
}

}  // namespace doppio
