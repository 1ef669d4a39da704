#include "doppio/exec/infer_types.h"

#include "doppio/exec/evaluate.h"
#include "doppio/ops/registry.h"

namespace doppio {
namespace {

Tensor stand_in(DType dtype, const Dims& shape) {
  checked_count(shape);
  return {TensorType{dtype, shape}.at(nullptr),
          std::make_shared<Storage>(Device(), nullptr, 0, nullptr, Access::Write)};
}

DType likeliest_of(DTypeSet allowed) {
  for (const DType dtype : {DType::Float32, DType::Int32, DType::Int64, DType::Bool}) {
    if (allowed.contains(dtype)) return dtype;
  }
  return DType::Float32;
}

}  // namespace

void TypeInference::give(const std::string& name, const Dims& shape, std::optional<DType> dtype) {
  blobs_[name] = {stand_in(dtype.value_or(DType::Float32), shape), false, !dtype};
}

std::vector<TypeInference::Known> TypeInference::outputs_of(const OperatorDef& definition) {
  const std::unique_ptr<Operator> op = operators().make(definition);
  const Schema& schema = op->schema();
  std::vector<Known> outputs(schema.check_arity());
  if (!schema.is_inferable()) return outputs;

  const Tensor object{};
  std::vector<const Tensor*> inputs;
  bool has_values = schema.is_pure();
  for (size_t i = 0; i < definition.inputs.size(); ++i) {
    const Port& port = schema.input_port(i);
    const auto found = blobs_.find(definition.inputs[i]);
    if (port.object) {
      inputs.push_back(&object);
      continue;
    }
    if (found == blobs_.end() || (port.on_host && !found->second.has_values)) return outputs;
    Known& known = found->second;
    if (std::exchange(known.is_dtype_open, false))
      known.tensor = stand_in(likeliest_of(port.dtypes.value_or(schema.shared_dtypes())), known.tensor.shape());
    if (port.on_host) known.tensor = known.tensor.to(Device::cpu()).contiguous();
    has_values &= known.has_values || port.shape_only;
    inputs.push_back(&known.tensor);
  }

  std::vector<TensorType> types;
  op->infer({}, inputs, types);
  // Only what could be a shape or an axis is worth computing.
  const auto is_small = [](const TensorType& type) {
    return !is_floating(type.dtype) && type.shape.product() <= static_cast<int64_t>(kMaxRank);
  };
  if (has_values && !types.empty() && is_small(types[0])) {
    std::vector<Blob> blobs;
    blobs.reserve(inputs.size());
    for (const Tensor* input : inputs) blobs.emplace_back(*input);
    blobs = evaluate(definition, std::move(blobs));
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = {blobs[i].tensor(), true};
    return outputs;
  }
  for (size_t i = 0; i < std::min(outputs.size(), types.size()); ++i) {
    const Port& port = schema.output_port(i);
    if (!port.bound && !port.object) outputs[i].tensor = stand_in(types[i].dtype, types[i].shape);
  }
  return outputs;
}

void TypeInference::add(const NetDef& net) {
  for (size_t position = 0; position < net.operators.size(); ++position) {
    const OperatorDef& definition = net.operators[position];
    std::vector<Known> outputs(definition.outputs.size());
    try {
      outputs = outputs_of(definition);
    } catch (const Error& error) {
      errors_.push_back(text("{}: {}", label_of(net, position), error.what()));
    }
    for (size_t i = 0; i < definition.outputs.size(); ++i) {
      blobs_.erase(definition.outputs[i]);
      if (outputs[i].tensor.defined()) blobs_[definition.outputs[i]] = std::move(outputs[i]);
    }
  }
}

std::map<std::string, TensorType> TypeInference::types() const {
  std::map<std::string, TensorType> all;
  for (const auto& [name, known] : blobs_) all[name] = {known.tensor.dtype(), known.tensor.shape()};
  return all;
}

}  // namespace doppio
