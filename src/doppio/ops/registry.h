#pragma once

#include "doppio/op/registry.h"

namespace doppio {

/// The process's operators, with all the built-in ones. Add your own to it.
Registry& operators();

}  // namespace doppio
