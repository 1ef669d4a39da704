#pragma once

#include "doppio/op/schema.h"
#include "doppio/video/loader.h"

namespace doppio::ops {

/// Declares and checks the attributes of VideoInput that say what to make of a record.
void describe_loader(Schema& s, video::Loader& loader);

}  // namespace doppio::ops
