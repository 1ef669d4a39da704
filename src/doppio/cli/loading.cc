#include "doppio/cli/loading.h"

namespace doppio::cli {
namespace {

bool exists(const std::string& path) {
  std::error_code too_long;
  return std::filesystem::exists(path, too_long);
}

/// Paths and blob names may both hold '=', so the one that comes before an existing file is preferred.
size_t end_of_name(const std::string& argument) {
  if (exists(argument)) return std::string::npos;
  for (size_t at = argument.find('='); at != std::string::npos; at = argument.find('=', at + 1)) {
    if (exists(argument.substr(at + 1))) return at;
  }
  return argument.find('=');
}

NamedTensors read_input(const std::string& argument, const Model& model) {
  if (const size_t split = end_of_name(argument); split != std::string::npos)
    return {{argument.substr(0, split), load_npy(argument.substr(split + 1))}};
  if (!argument.ends_with(".npy")) return load_tensors(argument);
  require(model.inputs().size() == 1, "{}: say which input this is, as NAME={}", argument, argument);
  return {{model.inputs()[0], load_npy(argument)}};
}

}  // namespace

std::optional<std::vector<std::string>> chosen_outputs(const NetOptions& options) {
  return options.blobs.empty() ? std::nullopt : std::optional(options.blobs);
}

std::unique_ptr<const Model> load_model(const ModelCommandOptions& options) {
  ModelOptions chosen{Device::parse(options.device), parse_precision(options.precision), chosen_outputs(options),
                      options.strict, !options.plain};
  chosen.files = options.files;
  if (!options.weights.empty()) chosen.weights = load_tensors(options.weights);
  // NOLINTNEXTLINE(modernize-make-unique): a Model cannot move
  return std::unique_ptr<const Model>(new Model(load(options.net, options.init, chosen)));
}

NamedTensors read_inputs(const Model& model, const ModelCommandOptions& options) {
  NamedTensors inputs;
  for (const std::string& argument : options.inputs)
    std::ranges::move(read_input(argument, model), std::back_inserter(inputs));
  return inputs;
}

}  // namespace doppio::cli
