#include "doppio/exec/evaluate.h"

#include "doppio/exec/step.h"

namespace doppio {

std::vector<Blob> evaluate(const OperatorDef& definition, std::vector<Blob> inputs, std::optional<int64_t> most) {
  Step step(definition, {.binding = true});
  std::vector<Blob> outputs(step.output_count());
  Binding binding;
  for (Blob& blob : inputs) binding.inputs.push_back(&blob);
  for (Blob& blob : outputs) binding.outputs.push_back(&blob);
  const auto too_large = [&](const TensorType& type) { return type.shape.product() > *most; };
  if (most && std::ranges::any_of(step.infer(binding), too_large)) return {};
  step.run(binding);
  return outputs;
}

}  // namespace doppio
