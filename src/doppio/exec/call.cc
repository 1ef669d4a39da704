#include "doppio/exec/call.h"

#include "doppio/base/files.h"
#include "doppio/base/finally.h"
#include "doppio/exec/step.h"

namespace doppio {

struct Callable::State {
  State(OperatorDef op, const CallOptions& options)
      : definition(std::move(op)),
        step(definition, {.target = {*options.device},
                          .binding = true,
                          .random_seed = options.random_seed,
                          .inputs_recur = false,
                          .surroundings = {std::make_shared<Files>(Files::anywhere())}}),
        blobs(definition.inputs.size() + step.output_count()) {
    const Schema& schema = step.op().schema();
    const std::vector<std::string> unread = schema.unread_arguments();
    if (!unread.empty()) fail("it has no attribute {}, or does not read it beside the others", joined(unread));
    for (const Body* body : schema.bodies()) {
      require(body->scoping == Body::Nested, "it works on blobs by name, so it runs only in a net");
    }
    if (!schema.bodies().empty()) step.prepare(nothing_outside);
    for (size_t i = 0; i < blobs.size(); ++i)
      (i < definition.inputs.size() ? binding.inputs : binding.outputs).push_back(&blobs[i]);
  }

  template <class Use>
  auto with(std::span<const Blob> inputs, const Use& use) {
    const Finally clear([&] {
      for (Blob& blob : blobs) blob.clear();
    });
    try {
      require(inputs.size() == binding.inputs.size(), "it was built for {} inputs, got {}", binding.inputs.size(),
              inputs.size());
      std::ranges::copy(inputs, blobs.begin());
      return use();
    } catch (const std::exception&) {
      rethrow_at(definition.type);
    }
  }

  OperatorDef definition;
  Workspace nothing_outside;
  Step step;
  std::vector<Blob> blobs;
  Binding binding;
};

Callable::Callable(const std::string& type, size_t inputs, Arguments arguments, const CallOptions& options) {
  constexpr size_t kMaxOutputs = size_t{1} << 20;
  try {
    require(options.outputs.value_or(1) - 1 < kMaxOutputs, "outputs must be from 1 to {}", kMaxOutputs);
    const std::vector<std::string> unnamed_outputs(options.outputs.value_or(0));
    state_ = std::make_unique<State>(
        OperatorDef{type, std::vector<std::string>(inputs), unnamed_outputs, std::move(arguments)}, options);
  } catch (const std::exception&) {
    rethrow_at(type);
  }
}

Callable::~Callable() = default;

std::vector<Blob> Callable::run(std::span<const Blob> inputs) {
  release_finished();
  return state_->with(inputs, [&] {
    state_->step.run(state_->binding);
    if (state_->step.may_have_fault()) state_->step.raise_fault();
    std::vector<Blob> outputs;
    outputs.reserve(state_->binding.outputs.size());
    for (Blob* output : state_->binding.outputs) {
      if (output->holds_tensor()) output->tensor();  // brings a fallback's result to the device
      outputs.push_back(std::move(*output));
    }
    return outputs;
  });
}

std::vector<TensorType> Callable::infer(std::span<const Blob> inputs) {
  return state_->with(inputs, [&] { return state_->step.infer(state_->binding); });
}

Device default_device(std::string_view type, std::span<const Blob> inputs) {
  for (const Blob& input : inputs) {
    if (input.holds_tensor() && input.stored_tensor().device().is_gpu()) return input.stored_tensor().device();
  }
  return type == "CopyCPUToGPU" ? Device::cuda() : Device::cpu();
}

std::vector<Tensor> call(const std::string& type, const std::vector<Tensor>& inputs, Arguments arguments,
                         const CallOptions& options) {
  const std::vector<Blob> blobs(inputs.begin(), inputs.end());
  CallOptions placed = options;
  if (!placed.device) placed.device = default_device(type, blobs);
  std::vector<Tensor> outputs;
  for (const Blob& output : Callable(type, blobs.size(), std::move(arguments), placed).run(blobs))
    outputs.push_back(output.tensor());
  return outputs;
}

}  // namespace doppio
