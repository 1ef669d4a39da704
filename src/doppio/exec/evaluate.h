#pragma once

#include "doppio/op/blob.h"
#include "doppio/op/definition.h"

namespace doppio {

/// Runs a pure operator once, on the host. Gives nothing if an output would have more than `most` elements.
std::vector<Blob> evaluate(const OperatorDef& definition, std::vector<Blob> inputs, std::optional<int64_t> most = {});

}  // namespace doppio
