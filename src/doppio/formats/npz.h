#pragma once

#include "doppio/formats/destination.h"
#include "doppio/formats/file.h"
#include "doppio/formats/tensor_files.h"

namespace doppio::formats {

NamedTensors read_npz(const std::filesystem::path& path, const Destination& destination);
void write_npz(const OutputFile& file, const NamedTensors& tensors);

}  // namespace doppio::formats
