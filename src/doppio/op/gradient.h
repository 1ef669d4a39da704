#pragma once

#include <string>
#include <vector>

#include "doppio/op/definition.h"

namespace doppio {

/// What an operator's `gradient` uses to write the operators of its backward step. All values are blob names.
class Gradient {
 public:
  using Names = std::vector<std::string>;

  virtual ~Gradient() = default;

  virtual const OperatorDef& forward() const = 0;
  size_t input_count() const { return forward().inputs.size(); }
  size_t output_count() const { return forward().outputs.size(); }

  /// An input or output as the forward step saw it, even if the net later overwrites that blob.
  virtual std::string x(size_t input) = 0;
  virtual std::string y(size_t output) = 0;
  /// The dense gradient of an output: zeros, if nothing depends on it.
  virtual std::string dy(size_t output) = 0;
  /// Where to write the gradient of an input. Inputs that are not asked about get none.
  virtual std::string dx(size_t input) = 0;
  /// Gives an input a sparse gradient: `values` for the rows that `indices` names.
  virtual void sparse_dx(size_t input, std::string indices, std::string values) = 0;
  virtual std::string temporary() = 0;

  virtual void emit(std::string type, Names inputs, Names outputs, Arguments arguments) = 0;
  /// With the forward step's arguments.
  void emit(std::string type, Names inputs, Names outputs) {
    emit(std::move(type), std::move(inputs), std::move(outputs), forward().arguments);
  }
  /// The same, for the operator whose type is the forward step's with "Gradient" after it.
  void emit_gradient(Names inputs, Names outputs) {
    emit(forward().type + "Gradient", std::move(inputs), std::move(outputs));
  }
  /// Emits an operator with one output, a temporary, and returns that.
  std::string computed(std::string type, Names inputs, Arguments arguments = {}) {
    std::string result = temporary();
    emit(std::move(type), std::move(inputs), {result}, std::move(arguments));
    return result;
  }
  /// The input's gradient is that blob, at no cost.
  void pass(size_t input, std::string gradient) { emit("StopGradient", {std::move(gradient)}, {dx(input)}, {}); }

  /// `first`, then the inputs from `begin` on.
  Names with_inputs(Names first, size_t begin) {
    for (size_t i = begin; i < input_count(); ++i) first.push_back(x(i));
    return first;
  }
  Names all_dx() {
    Names names;
    for (size_t i = 0; i < input_count(); ++i) names.push_back(dx(i));
    return names;
  }
};

}  // namespace doppio
