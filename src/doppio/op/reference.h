#pragma once

#include "doppio/op/registry.h"

namespace doppio {

/// An operator's signature, as in "Conv(X, filter, [bias]) -> Y".
std::string signature_of(std::string_view name, const Schema& schema);
/// An operator's entry in the reference, as text.
std::string reference_of(const Registry& registry, std::string_view name);

}  // namespace doppio
