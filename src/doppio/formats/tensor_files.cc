#include "doppio/formats/tensor_files.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "doppio/base/check.h"
#include "doppio/formats/checkpoint.h"
#include "doppio/formats/npy.h"
#include "doppio/formats/npz.h"
#include "doppio/formats/pickled_arrays.h"
#include "doppio/formats/safetensors.h"
#include "doppio/formats/text.h"

namespace doppio {

using namespace formats;

namespace {

NamedTensors read_checkpoint_tensors(const std::filesystem::path& path, const Destination& destination) {
  NamedTensors tensors;
  const auto every = [](std::string_view name) { return std::optional<std::string>(name); };
  for (const auto& [name, blob] : read_checkpoint(*open_database(path, kind_at(path)), every, {destination.device})) {
    if (blob.holds_tensor()) tensors.emplace_back(name, destination.receive(blob.tensor()));
  }
  return tensors;
}

NamedTensors read_any(const std::filesystem::path& path, const Destination& destination) {
  using namespace std::string_view_literals;
  if (std::filesystem::is_directory(path)) return read_checkpoint_tensors(path, destination);
  const InputFile file(path);
  const std::string start = file.read(0, std::min<int64_t>(file.size(), 32));
  require(!start.empty(), "it is empty");
  require_fetched(start);
  require(!start.starts_with(kNpyMagic), "it is a .npy file, which holds one array with no name");
  if (start.find("\0\0\0\0{"sv, 4) == 4) return read_safetensors(file, destination);
  if (starts_like_minidb(start)) return read_checkpoint_tensors(path, destination);
  if (start.starts_with("PK")) return read_npz(path, destination);
  // Protocol 2 and later say so. The older ones start a dict, or name the class of one.
  require(std::ranges::any_of(std::array{"\x80", "(d", "}", "ccollections"},
                              [&](const char* first) { return start.starts_with(first); }),
          "it is not a safetensors file, an .npz file, a pickle or a checkpoint");
  return read_pickled_arrays(file.read(0, file.size()), destination);
}

}  // namespace

NamedTensors load_tensors(const std::filesystem::path& path, Device device, std::optional<DType> float_dtype) {
  require_device(device);
  try {
    NamedTensors tensors = read_any(path, {device, float_dtype});
    for (const auto& [name, tensor] : tensors) require_name(name);
    return tensors;
  } catch (const std::exception&) {
    rethrow_at(path.string());
  }
}

void save_tensors(const std::filesystem::path& path, const NamedTensors& tensors) {
  try {
    require(path.extension() == ".npz" || path.extension() == ".safetensors",
            "the name must end in .npz or .safetensors");
    std::set<std::string_view> names;
    for (const auto& [name, tensor] : tensors) {
      require_name(name);
      require(names.insert(name).second, "two tensors are named \"{}\"", name);
    }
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
