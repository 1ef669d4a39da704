#pragma once

#include "doppio/op/blob.h"
#include "doppio/op/operator.h"

namespace doppio {

/// The blobs of one step.
struct Binding {
  std::vector<Blob*> inputs;
  std::vector<Blob*> outputs;
  /// Those that nothing reads after the step, which clears them.
  std::vector<Blob*> dying;
};

/// An operator, built once, with all that surrounds its `run`: moving inputs, finding memory for outputs, and
/// ordering the work. One thread at a time may use it.
class Step {
 public:
  /// The definition must outlive the step. `position` tells apart the random numbers of steps with one seed.
  Step(const OperatorDef& definition, Target target, std::optional<uint32_t> random_seed, uint64_t position);

  const Operator& op() const { return *op_; }
  size_t output_count() const { return output_count_; }
  /// Where it runs, unless it is given strings.
  Device device() const { return target_.device; }

  void run(const Binding& blobs);
  /// The types that `run` would give its outputs.
  std::vector<TensorType> infer(const Binding& blobs);

  bool may_have_fault() const { return context_.may_have_fault(); }
  void raise_fault() { context_.raise_fault(); }

 private:
  Target gather_inputs(const Binding& blobs);
  Tensor make_output(const Binding& blobs, size_t index, Device device);
  const Tensor* find_in_place(const Binding& blobs, size_t index, const View& wanted, Device device) const;

  std::unique_ptr<Operator> op_;
  size_t output_count_;
  Target target_;
  Context context_;
  // Kept between runs only for their capacity.
  std::vector<const Tensor*> inputs_;
  std::vector<Tensor> moved_;
  std::vector<TensorType> types_;
  std::vector<Tensor> outputs_;
};

/// As in `"x" float32[2, 3], "w" empty`.
std::string describe_inputs(const OperatorDef& definition, const Binding& blobs);

}  // namespace doppio
