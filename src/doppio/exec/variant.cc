#include "doppio/exec/variant.h"

#include "doppio/exec/evaluate.h"
#include "doppio/graph/passes/editing.h"
#include "doppio/graph/passes/passes.h"

namespace doppio {

Variant::Variant(graph::Graph graph, Target target, bool optimize)
    : graph_(std::move(graph)), target_(target), optimized_(optimize) {
  const auto on_host = [](const OperatorDef& op, std::vector<Blob> inputs) { return evaluate(op, std::move(inputs)); };
  optimize ? graph::optimize(graph_, target, on_host) : graph::place_constants(graph_, target.device);
  reads_ = graph::count_reads(graph_);
  only_narrowed_.resize(reads_.size());
  for (const graph::Node& node : graph_.nodes) {
    if (node.op->type == "Convert" && node.op->arguments.contains("to"))
      only_narrowed_[node.inputs[0]] = reads_[node.inputs[0]] == 1;
  }
}

void Variant::with_session(FunctionRef<void(Session&)> use) const {
  std::unique_ptr<Session> session;
  if (const std::scoped_lock lock(mutex_); !idle_sessions_.empty()) {
    session = std::move(idle_sessions_.back());
    idle_sessions_.pop_back();
  }
  if (session == nullptr) session = std::make_unique<Session>(graph_, target_, optimized_);
  const auto give_back = [&] {
    const std::scoped_lock lock(mutex_);
    idle_sessions_.push_back(std::move(session));
  };
  try {
    use(*session);
  } catch (...) {
    session->clear();
    give_back();
    throw;
  }
  give_back();
}

void Variant::feed(Session& session, std::span<const Input> inputs) const {
  std::vector<Tensor> tensors;
  std::vector<DType> dtypes;
  std::vector<Blob*> blobs;
  tensors.reserve(inputs.size());
  for (const auto& [id, tensor, dtype] : inputs) {
    if (reads_[id] == 0) continue;
    if (dtype == DType::String || (dtype == tensor.dtype() && tensor.device() == target_.device)) {
      session.blob(id).set(tensor);
      continue;
    }
    tensors.push_back(tensor);
    dtypes.push_back(only_narrowed_[id] && dtype == DType::Float32 ? layer_dtype(target_.precision) : dtype);
    blobs.push_back(&session.blob(id));
  }
  if (tensors.empty()) return;
  std::vector<Tensor> placed = session.upload(tensors, dtypes);
  for (size_t i = 0; i < blobs.size(); ++i) blobs[i]->set(std::move(placed[i]));
}

Tensor Variant::take_output(Session& session, graph::ValueId id) const {
  const Blob blob = std::exchange(session.blob(id), graph_.values[id].constant);
  if (!blob.holds_tensor())
    fail("{}: output \"{}\" holds {}, not a tensor", label_of(*graph_.net), graph_.values[id].name, blob);
  const Tensor& value = blob.tensor();
  return value.is_sole_owner() && value.is_contiguous() ? value : value.clone();
}

std::vector<Tensor> Variant::run(std::span<const Input> inputs, Profile* profile) const {
  std::vector<Tensor> outputs;
  with_session([&](Session& session) {
    feed(session, inputs);
    session.run(profile);
    for (const graph::ValueId id : graph_.outputs) outputs.push_back(take_output(session, id));
  });
  return outputs;
}

}  // namespace doppio
