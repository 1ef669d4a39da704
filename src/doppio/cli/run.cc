#include <algorithm>

#include "doppio/cli/commands.h"
#include "doppio/doppio.h"
#include "doppio/exec/inspect.h"
#include "doppio/tensor/describe.h"

namespace doppio::cli {
namespace {

std::optional<std::vector<std::string>> chosen_outputs(const NetOptions& options) {
  return options.blobs.empty() ? std::nullopt : std::optional(options.blobs);
}

NamedTensors read_input(const std::string& argument, const Model& model) {
  // Paths and blob names may hold '=' too, so an existing file and a known input come first.
  if (!std::filesystem::exists(argument)) {
    const auto known =
        std::ranges::find_if(model.inputs(), [&](const std::string& name) { return argument.starts_with(name + "="); });
    const size_t split = known != model.inputs().end() ? known->size() : argument.find('=');
    if (split != std::string::npos) return {{argument.substr(0, split), load_npy(argument.substr(split + 1))}};
  }
  if (!argument.ends_with(".npy")) return load_tensors(argument);
  require(model.inputs().size() == 1, "{}: say which input this is, as NAME={}", argument, argument);
  return {{model.inputs()[0], load_npy(argument)}};
}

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
  const Model model = load(
      options.net, options.init,
      {Device::parse(options.device), parse_precision(options.precision), chosen_outputs(options), options.strict});
  NamedTensors inputs;
  for (const std::string& argument : options.inputs)
    std::ranges::move(read_input(argument, model), std::back_inserter(inputs));
  const NamedTensors outputs = model.run(inputs);
  if (!options.output.empty()) save_tensors(options.output, outputs);
  for (const auto& [name, tensor] : outputs) fmt::print("{}", text("{} {}: {}\n", name, tensor, summary(tensor)));
  return 0;
}

int inspect(const NetOptions& options) {
  NetDef net = formats::read_net(options.net);
  const Program program(std::move(net), options.init.empty() ? NetDef() : formats::read_net(options.init),
                        chosen_outputs(options));
  const Inspection inspection = doppio::inspect(program, Device::parse(options.device));
  fmt::print("{}", inspection.report);
  return inspection.runnable ? 0 : 1;
}

}  // namespace doppio::cli
