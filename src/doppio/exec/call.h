// Running one operator on tensors, with no workspace.
#pragma once

#include "doppio/op/operator.h"

namespace doppio {

struct CallOptions {
  /// If absent, that of the first input on a GPU, or else the CPU.
  std::optional<Device> device;
  /// How many outputs to make. If absent, the required ones.
  std::optional<size_t> outputs;
  std::optional<uint32_t> random_seed;
};

/// An argument that the operator does not read is an error.
std::vector<Tensor> call(std::string type, std::vector<Tensor> inputs, Arguments arguments = {},
                         const CallOptions& options = {});

/// The types of what `call` would return.
std::vector<TensorType> infer_call(std::string type, std::vector<Tensor> inputs, Arguments arguments = {},
                                   const CallOptions& options = {});

}  // namespace doppio
