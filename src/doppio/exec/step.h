#pragma once

#include "doppio/op/operator.h"

namespace doppio {

/// An operator, built once, with all that surrounds its `run`: moving inputs, finding memory for outputs, and
/// ordering the work. One thread at a time may use it.
class Step {
 public:
  struct Placement {
    Target target;
    /// Whether the target also overrides the device options in the operator's bodies.
    bool binding = false;
    std::optional<uint32_t> random_seed;
    /// Tells apart the random numbers of steps with one seed.
    uint32_t position = 0;
    /// Whether inputs that are not weights are likely to come again, so that their moved copies are worth keeping.
    bool inputs_recur = true;
    Surroundings surroundings;
  };

  /// Sees what a step on a GPU ran on, before the outputs are published. It is not called if the step lent its lock.
  using Observer = FunctionRef<void(Inputs, Outputs)>;

  /// The definition must outlive the step.
  Step(const OperatorDef& definition, const Placement& placement);

  const OperatorDef& definition() const { return *definition_; }
  Device device() const { return target_.device; }
  const Operator& op() const { return *op_; }
  size_t output_count() const { return output_count_; }
  /// Whether it, or an operator in its bodies, runs on the host in a GPU net.
  bool falls_back() const { return body_falls_back_ || target_.device != placement_.target.device; }

  /// Builds the operator's bodies. The workspace holds its inputs and outputs by name.
  void prepare(Workspace& workspace);
  /// Every call must give the same blobs. An error ends with a description of the inputs.
  void run(const Binding& blobs, std::optional<Observer> observer = {});
  /// The types that `run` would give its outputs.
  std::vector<TensorType> infer(const Binding& blobs);

  /// Whether it does more with its inputs than compute outputs: it runs the user's code or a body, or keeps state.
  bool acts_outside() const { return acts_outside_; }
  bool may_have_fault() const { return context_.may_have_fault(); }
  void raise_fault() { context_.raise_fault(); }

  // For a plan, which finds the memory and orders the work itself.
  /// The outputs' layouts, at address zero.
  std::vector<View> layouts_for(Inputs inputs);
  void run_planned(Stream stream, Inputs inputs, Outputs outputs);
  /// Says that a replay of its kernels, which may report bad data, is part of this work.
  void expect_fault(StreamAccess& access);

 private:
  Target gather_inputs(const Binding& blobs);
  void infer_types(const Target& target);
  Tensor make_output(const Binding& blobs, size_t index, Device device, bool may_reuse);
  const Tensor* find_replaceable(const Binding& blobs, size_t index, FunctionRef<bool(const Tensor&)> suits) const;
  void execute(const Binding& blobs, bool beside_others, std::optional<Observer> observer);
  void run_without_lock();
  bool is_repeatable(const Binding& blobs) const;
  bool try_repeat(const Binding& blobs);
  void release();
  std::string describe_inputs(const Binding& blobs) const;

  const OperatorDef* definition_;
  Placement placement_;
  std::unique_ptr<Operator> op_;
  size_t output_count_;
  Target target_;
  std::optional<size_t> mutex_input_;
  bool body_falls_back_ = false;
  bool repeatable_ = false;
  bool has_views_ = false;
  bool acts_outside_ = false;
  /// Whether `run` reaches blobs, or changes what they hold.
  bool needs_lock_ = false;
  /// Whether the output types follow from the input types alone.
  bool types_are_stable_ = true;
  Context context_;

  // What `infer` last saw, and said.
  std::vector<View> inferred_from_;
  std::vector<TensorType> types_;
  std::vector<View> layouts_;
  // Kept between runs only for their capacity.
  std::vector<const Tensor*> inputs_;
  std::vector<Tensor> moved_;
  std::vector<Tensor> held_;
  std::vector<Tensor> outputs_;
};

}  // namespace doppio
