#include "doppio/formats/tensor_files.h"

#include <set>
#include <utility>

#include "doppio/base/check.h"
#include "doppio/formats/checkpoint.h"
#include "doppio/formats/npy.h"
#include "doppio/formats/npz.h"
#include "doppio/formats/safetensors.h"

namespace doppio {

using namespace formats;

namespace {

NamedTensors read_checkpoint_tensors(const std::filesystem::path& path, Device device,
                                     std::optional<DType> float_dtype) {
  NamedTensors tensors;
  const auto every = [](std::string_view name) { return std::optional<std::string>(name); };
  for (const auto& [name, blob] : read_checkpoint(*open_database(path, kind_at(path)), every, {.device = device})) {
    if (blob.holds_tensor())
      tensors.emplace_back(name, blob.tensor().to(with_floats_as(float_dtype, blob.tensor().dtype())));
  }
  return tensors;
}

}  // namespace

NamedTensors load_tensors(const std::filesystem::path& path, Device device, std::optional<DType> float_dtype) {
  require_device(device);
  try {
    if (std::filesystem::is_directory(path)) return read_checkpoint_tensors(path, device, float_dtype);
    const InputFile file(path);
    const std::string start = file.read(0, std::min<int64_t>(file.size(), 9));
    if (start.size() == 9 && start[8] == '{' && start[7] == '\0' && start[6] == '\0' && start[4] == '\0')
      return read_safetensors(file, device, float_dtype);
    require(!start.starts_with(kNpyMagic), "it is a .npy file, which holds one array with no name");
    if (starts_like_minidb(start)) return read_checkpoint_tensors(path, device, float_dtype);
    require(start.starts_with("PK"), "it is neither a safetensors file, an .npz file nor a checkpoint");
    return read_npz(path, device, float_dtype);
  } catch (const std::exception&) {
    rethrow_at(path.string());
  }
}

void save_tensors(const std::filesystem::path& path, const NamedTensors& tensors) {
  try {
    require(path.extension() == ".npz" || path.extension() == ".safetensors",
            "the name must end in .npz or .safetensors");
    std::set<std::string_view> names;
    for (const auto& [name, tensor] : tensors) require(names.insert(name).second, "two tensors are named \"{}\"", name);
    OutputFile file(path);
    path.extension() == ".npz" ? write_npz(file, tensors) : write_safetensors(file, tensors);
    file.commit();
  } catch (const std::exception&) {
    rethrow_at(path.string());
  }
}

Tensor load_npy(const std::filesystem::path& path) {
  try {
    const InputFile file(path);
    int64_t position = 0;
    return read_npy(file.size(), [&](void* buffer, int64_t bytes) {
      file.read(buffer, std::exchange(position, position + bytes), bytes);
    });
  } catch (const std::exception&) {
    rethrow_at(path.string());
  }
}

}  // namespace doppio
