#include "doppio/exec/model.h"

#include <set>

#include "doppio/exec/net.h"
#include "doppio/exec/session.h"
#include "doppio/formats/caffe2.h"
#include "doppio/graph/dtypes.h"
#include "doppio/ops/registry.h"
#include "doppio/tensor/batch.h"

namespace doppio {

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
    if (idle_sessions_[0]->falls_back()[i])
      fail("{}: it runs on the host, which strict mode refuses", label_of(*graph.net, graph.nodes[i].position));
  }
  load_weights();
}

Model::~Model() = default;

void Model::load_weights() {
  const graph::Graph& graph = program_.graph;
  Workspace workspace;
  Net(std::exchange(program_.init, {}), workspace, target_).run();
  const std::set<graph::ValueId> inputs(program_.inputs.begin(), program_.inputs.end());
  std::vector<std::optional<DType>> dtypes(graph.values.size());
  for (const graph::ValueId id : graph.free_values()) {
    const std::string& name = graph.values[id].name;
    const bool is_input = inputs.contains(id);
    slots_[name] = {id, is_input ? Blob() : *workspace.find(name)};
    if (slots_[name].weight.holds_tensor()) dtypes[id] = slots_[name].weight.tensor().dtype();
  }
  const std::vector<bool> narrowed = graph::wants_float32(graph, dtypes, operators());
  for (auto& [name, slot] : slots_) slot.wants_float32 = narrowed[slot.id];
}

std::unique_ptr<Session> Model::take_session() const {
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
    Blob& blob = session.blob(slot->second.id);
    if (!blob.empty()) fail("{}: input \"{}\" is given twice", label_of(net), name);
    blob.set(tensor);
    if (tensor.dtype() == DType::String) continue;
    given.push_back(tensor);
    dtypes.push_back(tensor.dtype() == DType::Float64 && slot->second.wants_float32 ? DType::Float32 : tensor.dtype());
    blobs.push_back(&blob);
  }
  std::vector<std::string_view> missing;
  for (const auto& [name, slot] : slots_) {
    Blob& blob = session.blob(slot.id);
    if (blob.empty()) blob = slot.weight;
    if (blob.empty()) missing.push_back(name);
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
  const auto give_back = [this](Session* used) {
    if (std::uncaught_exceptions() > 0) used->clear();
    const std::scoped_lock lock(mutex_);
    idle_sessions_.emplace_back(used);
  };
  const std::unique_ptr<Session, decltype(give_back)> session(take_session().release(), give_back);
  feed(*session, inputs);
  session->run();

  NamedTensors results;
  for (size_t i = 0; i < output_names_.size(); ++i) {
    Blob& blob = session->blob(program_.graph.outputs[i]);
    if (!blob.holds_tensor())
      fail("{}: output \"{}\" holds {}, not a tensor", label_of(*program_.graph.net), output_names_[i], blob);
    const Tensor& value = blob.tensor();
    results.emplace_back(output_names_[i], value.is_sole_owner() && value.is_contiguous() ? value : value.clone());
    blob.clear();
  }
  return results;
}

std::string Model::explain() const {
  const graph::Graph& graph = program_.graph;
  const Session session(graph, target_);
  int64_t weight_bytes = 0;
  for (const auto& [name, slot] : slots_) weight_bytes += slot.weight.holds_tensor() ? slot.weight.tensor().bytes() : 0;
  std::string out = text("{} on {} in {}: {} steps, {} bytes of weights\ninputs:  {}\noutputs: {}\n",
                         label_of(*graph.net), target_.device, target_.precision, graph.nodes.size(), weight_bytes,
                         joined(input_names_), joined(output_names_));
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const OperatorDef& op = graph.definition(graph.nodes[i]);
    const std::string place = session.falls_back()[i] ? "host" : to_string(target_.device);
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
