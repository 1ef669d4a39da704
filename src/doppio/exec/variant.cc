#include "doppio/exec/variant.h"

#include "doppio/base/integers.h"
#include "doppio/base/parallel.h"
#include "doppio/exec/evaluate.h"
#include "doppio/graph/batchwise.h"
#include "doppio/graph/passes/editing.h"
#include "doppio/graph/passes/passes.h"
#include "doppio/tensor/copy.h"

namespace doppio {

Variant::Variant(graph::Graph graph, Target target, bool optimize, std::shared_ptr<const Files> files)
    : graph_(std::move(graph)), target_(target), optimized_(optimize), files_(std::move(files)) {
  const auto on_host = [](const OperatorDef& op, std::vector<Blob> inputs) { return evaluate(op, std::move(inputs)); };
  optimize ? graph::optimize(graph_, target, on_host) : graph::place_constants(graph_, target.device);
  batchwise_ = optimize && graph::is_batchwise(graph_);
  std::set<const Storage*> counted;
  for (const auto& [name, constant] : graph_.values) {
    if (constant.holds_tensor() && counted.insert(&constant.stored_tensor().storage()).second)
      weight_bytes_ += constant.stored_tensor().storage().bytes();
  }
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
  if (session == nullptr) session = std::make_unique<Session>(graph_, target_, optimized_, files_);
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

std::vector<Tensor> Variant::run_whole(std::span<const Input> inputs, Profile* profile) const {
  std::vector<Tensor> outputs;
  with_session([&](Session& session) {
    feed(session, inputs);
    session.run(profile);
    for (const graph::ValueId id : graph_.outputs) outputs.push_back(take_output(session, id));
  });
  return outputs;
}

Variant::Slicing Variant::slicing_for(std::span<const Input> inputs) const {
  if (!batchwise_ || inputs.empty()) return {};
  int64_t bytes = 0;
  for (const auto& [id, tensor, dtype] : inputs) {
    if (tensor.rank() < 2 || tensor.size(0) != inputs[0].tensor.size(0) || tensor.device().is_gpu()) return {};
    bytes += tensor.bytes();
  }
  const int64_t batch = inputs[0].tensor.size(0);
  // A GPU works on one slice while the next crosses the bus, if each is large enough to keep it busy.
  if (target_.device.is_gpu()) return {std::min(bytes / (32 * kMiB), batch)};

  // A slice's activations stay in the cache, but each slice reads all the weights.
  const int64_t slices = std::min(bytes / std::max(512 * kKiB, weight_bytes_ / 32), batch);
  const int64_t threads = available_threads();
  const bool shares_evenly = 10 * round_up(batch, threads) <= 11 * batch;
  return slices >= threads && shares_evenly ? Slicing{slices / threads * threads, true} : Slicing{slices};
}

std::vector<Tensor> Variant::run(std::span<const Input> inputs, Profile* profile) const {
  const Slicing slicing = slicing_for(inputs);
  if (slicing.slices <= 1 || profile != nullptr) return run_whole(inputs, profile);
  const int64_t batch = inputs[0].tensor.size(0);
  std::vector<Tensor> outputs;
  std::mutex allocating;
  std::atomic<int64_t> next = 0;
  parallel_workers(slicing.thread_each ? slicing.slices : 1, [&](int, int) {
    for (int64_t slice = next++; slice < slicing.slices; slice = next++) {
      const int64_t first = batch * slice / slicing.slices;
      const int64_t count = batch * (slice + 1) / slicing.slices - first;
      std::vector<Input> items(inputs.begin(), inputs.end());
      for (Input& item : items) item.tensor = item.tensor.slice(0, first, count);
      const std::vector<Tensor> results = run_whole(items, nullptr);
      std::unique_lock lock(allocating);
      for (size_t i = outputs.size(); i < results.size(); ++i)
        outputs.push_back(Tensor::empty(results[i].shape().with(0, batch), results[i].dtype(), results[i].device()));
      lock.unlock();
      for (size_t i = 0; i < results.size(); ++i) copy(outputs[i].slice(0, first, count), results[i]);
    }
  });
  return outputs;
}

}  // namespace doppio
