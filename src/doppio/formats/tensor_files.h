#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "doppio/tensor/tensor.h"

namespace doppio {

/// In the order of the file.
using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

/// Reads a .safetensors or .npz file or a checkpoint, told apart by their contents. `float_dtype` converts the floating
/// tensors.
NamedTensors load_tensors(const std::filesystem::path& path, Device device = {}, std::optional<DType> float_dtype = {});

/// Writes the format that the path's extension names. An old file is replaced only by a whole new one.
void save_tensors(const std::filesystem::path& path, const NamedTensors& tensors);

Tensor load_npy(const std::filesystem::path& path);

/// What a tensor becomes when only floating tensors are converted.
inline DType with_floats_as(std::optional<DType> float_dtype, DType dtype) {
  return is_floating(dtype) ? float_dtype.value_or(dtype) : dtype;
}

}  // namespace doppio
