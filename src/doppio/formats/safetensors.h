#pragma once

#include "doppio/formats/destination.h"
#include "doppio/formats/file.h"
#include "doppio/formats/tensor_files.h"

namespace doppio::formats {

NamedTensors read_safetensors(const InputFile& file, const Destination& destination);
void write_safetensors(const OutputFile& file, const NamedTensors& tensors);

}  // namespace doppio::formats
