#pragma once

#include "doppio/formats/destination.h"

namespace doppio::formats {

/// The numeric NumPy arrays of a pickled dict, or of the dict that it holds as "blobs".
NamedTensors read_pickled_arrays(std::string_view contents, const Destination& destination);

}  // namespace doppio::formats
