#pragma once

#include <map>

#include "doppio/op/registry.h"

namespace doppio {

/// The blobs that hold a gradient. With `indices` it is sparse: `values` belongs to those rows, and repeats add up.
struct GradientBlobs {
  std::string values;
  std::string indices;
};

/// Appends the reverse-mode gradient of a net to it. `seeds` maps each result to the blob that holds its gradient,
/// or to an empty name for ones. Returns, for each blob, the gradient of its first value in the net.
///
/// A value that the backward steps need and the net overwrites is kept under another name. The net is unchanged on
/// failure.
std::map<std::string, GradientBlobs> add_gradients(NetDef& net, const std::map<std::string, std::string>& seeds);

}  // namespace doppio
