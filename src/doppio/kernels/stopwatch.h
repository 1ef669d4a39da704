#pragma once

#include "doppio/base/function_ref.h"
#include "doppio/kernels/launch.h"

namespace doppio::kernels {

/// How long the device takes over what `work` queues on the stream, which is waited for.
/// A GPU is held back while the work is queued, so the host's share is left out unless it is long.
double seconds_of(Stream stream, FunctionRef<void()> work);
double seconds_of(Cuda on, FunctionRef<void()> work);

}  // namespace doppio::kernels
