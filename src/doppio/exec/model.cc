#include "doppio/exec/model.h"

#include <malloc.h>

#include <set>

#include "doppio/base/files.h"
#include "doppio/device/cpu/host.h"
#include "doppio/exec/explain.h"
#include "doppio/exec/infer_types.h"
#include "doppio/exec/net.h"
#include "doppio/exec/variant.h"
#include "doppio/formats/caffe2.h"
#include "doppio/formats/text.h"
#include "doppio/graph/dtypes.h"
#include "doppio/ops/registry.h"

namespace doppio {
namespace {

Blob replacement(const NetDef& net, std::string_view name, const Tensor& stored, const Blob* filled) {
  if (filled != nullptr && filled->holds_tensor()) {
    require(stored.shape() == filled->tensor().shape(), "{}: weight \"{}\" has shape {}, but the init net's has {}",
            label_of(net), name, stored.shape(), filled->tensor().shape());
  }
  return stored.clone_to(Device::cpu());
}

/// A few bytes of an init net can ask for any amount.
void require_room_for_fills(const NetDef& init) {
  NetDef fills;
  std::ranges::copy_if(init.operators, std::back_inserter(fills.operators), [](const OperatorDef& op) {
    return op.inputs.empty() && op.type.ends_with("Fill") && !op.type.starts_with("Given");
  });
  TypeInference inference;
  inference.add(fills);
  int64_t bytes = 0;
  for (const auto& [name, type] : inference.types())
    bytes = checked_add(bytes, type.shape.product() * item_size(type.dtype));
  cpu::require_room(bytes, text("{}: its fills", label_of(init)));
}

}  // namespace

Model::Model(NetDef predict, NetDef init, const ModelOptions& options)
    : program_(std::move(predict), std::move(init), options.outputs, options.weights),
      target_{options.device, options.precision},
      optimize_(options.optimize),
      files_(std::make_shared<Files>(options.files ? Files::under(*options.files) : Files())),
      input_names_(program_.graph.names_of(program_.inputs)),
      output_names_(program_.graph.names_of(program_.graph.outputs)) {
  const graph::Graph& graph = program_.graph;
  program_.unsupported().raise(label_of(*graph.net));
  require_device(target_.device);
  require_precision(target_.precision, target_.device);
  require(optimize_ || layer_dtype(target_.precision) == DType::Float32, "precision {} needs an optimised model",
          target_.precision);
  const Session as_written(graph, target_, false);  // checks every operator
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (options.strict && as_written.falls_back()[i])
      fail("{}: it runs on the host, which strict mode refuses", label_of(*graph.net, graph.nodes[i].position));
    repeatable_ &= operator_of(graph.nodes[i])->schema().is_pure();
  }
  load_weights();
  usual_ = make_variant({}, optimize_);
  // A weight that went to the device unchanged need not stay on the host too.
  for (const auto& [name, slot] : slots_) {
    const Blob& placed = usual_->graph().values[slot.id].constant;
    if (!placed.empty()) program_.graph.values[slot.id].constant = placed;
  }
}

Model::~Model() = default;

void Model::load_weights() {
  graph::Graph& graph = program_.graph;
  require_room_for_fills(program_.init);
  Workspace workspace(*files_);
  Net(std::exchange(program_.init, {}), workspace, Target()).run();
  malloc_trim(0);  // the init net's copy of the weights, which malloc would keep

  const std::set<graph::ValueId> inputs(program_.inputs.begin(), program_.inputs.end());
  std::vector<std::optional<DType>> dtypes(graph.values.size());
  for (const graph::ValueId id : graph.free_values()) {
    auto& [name, constant] = graph.values[id];
    slots_[name] = {id};
    const std::shared_ptr<Blob> filled = workspace.find(name);
    const auto stored = program_.stored.find(id);
    if (!inputs.contains(id))
      constant =
          stored != program_.stored.end() ? replacement(*graph.net, name, stored->second, filled.get()) : *filled;
    // A stored float64 may be meant as float32, like an input.
    if (constant.holds_tensor() && (stored == program_.stored.end() || constant.tensor().dtype() != DType::Float64))
      dtypes[id] = constant.tensor().dtype();
    if (inputs.contains(id) && filled != nullptr && filled->holds_tensor())
      placeholders_[name] = {filled->tensor().dtype(), filled->tensor().shape()};
  }
  const std::vector<bool> narrowed = graph::wants_float32(graph, dtypes, operators());
  for (auto& [name, slot] : slots_) slot.wants_float32 = narrowed[slot.id];
  for (const auto& [id, tensor] : std::exchange(program_.stored, {})) {
    Blob& constant = graph.values[id].constant;
    if (!constant.empty() && narrowed[id] && tensor.dtype() == DType::Float64)
      constant = constant.tensor().to(DType::Float32);
  }
}

std::shared_ptr<const Variant> Model::make_variant(const std::vector<graph::ValueId>& replaced, bool optimize) const {
  graph::Graph graph = program_.graph;
  for (const graph::ValueId id : replaced) graph.values[id].constant.clear();
  return std::make_shared<Variant>(std::move(graph), target_, optimize, files_);
}

void Model::fail_naming(const NamedTensors& inputs) const {
  constexpr size_t kListed = 8;
  const std::string net = label_of(*program_.graph.net);
  std::set<std::string_view> given;
  for (const auto& [name, tensor] : inputs) {
    require(slots_.contains(name), "{}: \"{}\" is not an input; {}", net, name,
            input_names_.empty() ? "the net takes none, so it may be the init net"
                                 : "the inputs are " + joined(input_names_, kListed));
    require(given.insert(name).second, "{}: input \"{}\" is given twice", net, name);
  }
  std::set<std::string_view> missing(input_names_.begin(), input_names_.end());
  for (const std::string_view name : given) missing.erase(name);
  const bool no_weights = slots_.size() == input_names_.size() && missing.size() > 1;
  fail("{}: missing input: {}{}", net, joined(missing, kListed),
       no_weights ? "; if these are weights, give the init net" : "");
}

NamedTensors Model::run(const NamedTensors& inputs, Profile* profile) const {
  std::vector<Variant::Input> given;
  std::vector<graph::ValueId> replaced;
  std::vector<bool> seen(program_.graph.values.size());
  given.reserve(inputs.size());
  for (const auto& [name, tensor] : inputs) {
    const auto slot = slots_.find(name);
    if (slot == slots_.end() || seen[slot->second.id]) fail_naming(inputs);
    const auto [id, wants_float32] = slot->second;
    seen[id] = true;
    given.push_back({id, tensor, tensor.dtype() == DType::Float64 && wants_float32 ? DType::Float32 : tensor.dtype()});
    if (!program_.graph.values[id].constant.empty()) replaced.push_back(id);
  }
  if (given.size() - replaced.size() < input_names_.size()) fail_naming(inputs);
  std::ranges::sort(replaced);
  const auto variant =
      replaced.empty() ? usual_ : others_.get(replaced, [&] { return make_variant(replaced, optimize_); });

  std::vector<Tensor> outputs;
  try {
    outputs = variant->run(given, profile);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error&) {
    // The net as it was written fails at the operator and on the blobs that the user knows.
    if (optimize_ && repeatable_) make_variant(replaced, false)->run(given, nullptr);
    throw;
  }
  NamedTensors results;
  for (size_t i = 0; i < outputs.size(); ++i) results.emplace_back(output_names_[i], std::move(outputs[i]));
  return results;
}

Profile Model::profile(const NamedTensors& inputs) const {
  Profile steps;
  run(inputs, &steps);
  return steps;
}

std::string Model::explain() const {
  const graph::Graph& graph = usual_->graph();
  std::string out =
      text("{} on {} in {}: {} steps for {} operators, {} bytes of weights\ninputs: {}\noutputs: {}\n",
           formats::printable(label_of(*graph.net)), target_.device, target_.precision, graph.nodes.size(),
           program_.graph.nodes.size(), usual_->weight_bytes(), joined(input_names_), joined(output_names_));
  usual_->with_session([&](const Session& session) { out += explain_steps(graph, session, target_.device); });
  return out;
}

Model load(const std::filesystem::path& predict, const std::filesystem::path& init, const ModelOptions& options) {
  NetDef predict_net = formats::read_net(predict);
  return {std::move(predict_net), init.empty() ? NetDef() : formats::read_net(init), options};
}

}  // namespace doppio
