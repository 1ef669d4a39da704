#pragma once

#include <functional>
#include <map>

#include "doppio/op/registry.h"

namespace doppio {

/// The blobs that hold a gradient. With `indices` it is sparse: `values` belongs to those rows, and repeats add up.
struct GradientBlobs {
  std::string values;
  std::string indices;
};

/// By the name of a blob.
using Gradients = std::map<std::string, GradientBlobs>;

/// The backward step of one operator, as its caller wrote it. Only the operators' inputs and outputs are looked at.
struct CustomGradient {
  std::vector<OperatorDef> operators;
  /// For each forward input. Empty names stand for none.
  std::vector<GradientBlobs> gradients;
};

/// Asked about each operator on the path that has no gradient of its own, with its outputs' gradients.
using CustomRule =
    std::function<std::optional<CustomGradient>(size_t position, const std::vector<GradientBlobs>& given)>;

struct AddedOperator {
  enum Kind : uint8_t {
    Keep,    ///< goes before the forward operator, to save a value that it overwrites
    Glue,    ///< makes a seed, or joins gradients
    Rule,    ///< from the forward operator's own gradient
    Custom,  ///< the next of those that the custom rule gave, with its blobs renamed
  };

  OperatorDef op;
  Kind kind;
  /// The position of the forward operator whose device it runs on.
  size_t origin;
};

struct BackwardPass {
  std::vector<AddedOperator> operators;
  /// For each blob, the gradient of the first value that the net uses.
  Gradients gradients;
};

/// The reverse-mode gradient of a net. `seeds` maps each result to its gradient, or to empty names for ones.
///
/// As in Caffe2, the gradient of X is X_grad, and where that name is taken _X_grad_autosplit_0 and so on. No blob of
/// the net or of the seeds is written.
BackwardPass backward_pass(const NetDef& net, const Gradients& seeds, const CustomRule& custom = {});

/// Adds the backward pass to the net, which is unchanged on failure. The seeds are dense.
Gradients add_gradients(NetDef& net, const std::map<std::string, std::string>& seeds);

}  // namespace doppio
