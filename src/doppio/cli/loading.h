#pragma once

#include "doppio/cli/commands.h"
#include "doppio/doppio.h"

namespace doppio::cli {

std::optional<std::vector<std::string>> chosen_outputs(const NetOptions& options);
std::unique_ptr<const Model> load_model(const ModelCommandOptions& options);
NamedTensors read_inputs(const Model& model, const ModelCommandOptions& options);

}  // namespace doppio::cli
