#include "doppio/exec/call.h"

#include "doppio/exec/step.h"

namespace doppio {
namespace {

constexpr size_t kMaxOutputs = size_t{1} << 20;

Device device_for(const std::vector<Tensor>& inputs, const CallOptions& options) {
  const auto on_gpu = std::ranges::find_if(inputs, [](const Tensor& input) { return input.device().is_gpu(); });
  return options.device.value_or(on_gpu != inputs.end() ? on_gpu->device() : Device::cpu());
}

template <class Use>
auto with_step(std::string type, std::vector<Tensor> inputs, Arguments arguments, const CallOptions& options,
               const Use& use) {
  require(options.outputs.value_or(1) - 1 < kMaxOutputs, "{}: outputs must be from 1 to {}", type, kMaxOutputs);
  const OperatorDef definition{std::move(type),
                               std::vector<std::string>(inputs.size()),
                               std::vector<std::string>(options.outputs.value_or(0)),
                               std::move(arguments),
                               {}};
  std::vector<Blob> blobs;
  Binding binding;
  try {
    Step step(definition, {device_for(inputs, options)}, options.random_seed, 0);
    const std::vector<std::string> unread = step.op().schema().unread_arguments();
    if (!unread.empty()) fail("it has no attribute {}, or does not read it beside the others", joined(unread));
    blobs.resize(inputs.size() + step.output_count());
    for (size_t i = 0; i < blobs.size(); ++i) {
      (i < inputs.size() ? binding.inputs : binding.outputs).push_back(&blobs[i]);
      if (i < inputs.size()) blobs[i].set(std::move(inputs[i]));
    }
    return use(step, binding);
  } catch (const std::exception&) {
    rethrow_at(definition.type, describe_inputs(definition, binding));
  }
}

}  // namespace

std::vector<Tensor> call(std::string type, std::vector<Tensor> inputs, Arguments arguments,
                         const CallOptions& options) {
  release_finished();
  return with_step(std::move(type), std::move(inputs), std::move(arguments), options,
                   [](Step& step, const Binding& binding) {
                     step.run(binding);
                     if (step.may_have_fault()) step.raise_fault();
                     std::vector<Tensor> outputs;
                     outputs.reserve(binding.outputs.size());
                     for (const Blob* blob : binding.outputs) outputs.push_back(blob->tensor());
                     return outputs;
                   });
}

std::vector<TensorType> infer_call(std::string type, std::vector<Tensor> inputs, Arguments arguments,
                                   const CallOptions& options) {
  return with_step(std::move(type), std::move(inputs), std::move(arguments), options,
                   [](Step& step, const Binding& binding) { return step.infer(binding); });
}

}  // namespace doppio
