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
std::vector<Tensor> call(const std::string& type, const std::vector<Tensor>& inputs, Arguments arguments = {},
                         const CallOptions& options = {});

/// An operator that is built once and called many times, on inputs that may also be objects such as a mutex.
/// One thread at a time may use it.
class Callable {
 public:
  /// `options.device` must be set.
  Callable(const std::string& type, size_t inputs, Arguments arguments, const CallOptions& options);
  ~Callable();

  std::vector<Blob> run(std::span<const Blob> inputs);
  /// The types of what `run` would return, or their bounds where the size depends on the data.
  std::vector<TensorType> infer(std::span<const Blob> inputs);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Where a call runs when its options do not say.
Device default_device(std::string_view type, std::span<const Blob> inputs);

}  // namespace doppio
