#include <algorithm>

#include "doppio/cli/commands.h"
#include "doppio/cli/loading.h"
#include "doppio/cli/output.h"
#include "doppio/doppio.h"
#include "doppio/exec/inspect.h"
#include "doppio/tensor/describe.h"

namespace doppio::cli {
namespace {

std::string summary(const Tensor& tensor) {
  constexpr int64_t kShown = 8;
  std::string first = first_elements(tensor, kShown);
  if (!is_floating(tensor.dtype()) || tensor.count() <= kShown) return first;
  const std::vector<double> values = tensor.to_vector<double>();
  const auto largest = std::ranges::max_element(values);
  return text("{}; largest {:g} at flat index {}", first, *largest, largest - values.begin());
}

}  // namespace

int run(const RunOptions& options) {
  const std::unique_ptr<const Model> model = load_model(options);
  const NamedTensors outputs = model->run(read_inputs(*model, options));
  if (!options.output.empty()) save_tensors(options.output, outputs);
  for (const auto& [name, tensor] : outputs) print("{} {}: {}\n", name, tensor, summary(tensor));
  return 0;
}

int inspect(const InspectOptions& options) {
  NetDef net = formats::read_net(options.net);
  const Program program(std::move(net), options.init.empty() ? NetDef() : formats::read_net(options.init),
                        chosen_outputs(options));
  const Inspection inspection = doppio::inspect(program, Device::parse(options.device));
  print("{}", options.dot ? to_dot(program, Device::parse(options.device)) : inspection.report);
  return inspection.runnable ? 0 : 1;
}

}  // namespace doppio::cli
