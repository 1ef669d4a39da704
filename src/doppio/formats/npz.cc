#include "doppio/formats/npz.h"

#include <minizip/unzip.h>
#include <minizip/zip.h>

#include "doppio/base/check.h"
#include "doppio/base/integers.h"
#include "doppio/formats/npy.h"

namespace doppio::formats {
namespace {

constexpr std::string_view kSuffix = ".npy";
constexpr int64_t kLargestCall = kGiB;      // minizip counts in 32 bits
constexpr int64_t kBestCompression = 1032;  // of deflate

void check_read(bool succeeded) { require(succeeded, "the zip archive is truncated or damaged"); }
void check_write(int status) { require(status == ZIP_OK, "cannot write it: the disk may be full"); }

std::pair<std::string, Tensor> read_member(unzFile archive, int64_t archive_size) {
  unz_file_info64 info{};
  check_read(unzGetCurrentFileInfo64(archive, &info, nullptr, 0, nullptr, 0, nullptr, 0) == UNZ_OK);
  std::string name(info.size_filename, '\0');
  check_read(unzGetCurrentFileInfo64(archive, &info, name.data(), name.size(), nullptr, 0, nullptr, 0) == UNZ_OK);
  require(name.ends_with(kSuffix), "it is a zip archive, but its member \"{}\" is not a .npy file", name);
  name.resize(name.size() - kSuffix.size());
  try {
    check_read(info.uncompressed_size / kBestCompression <= static_cast<uint64_t>(archive_size) &&
               unzOpenCurrentFile(archive) == UNZ_OK);
    const Tensor tensor = read_npy(static_cast<int64_t>(info.uncompressed_size), [&](void* buffer, int64_t bytes) {
      for (int64_t done = 0; done < bytes; done += kLargestCall) {
        const int64_t wanted = std::min(bytes - done, kLargestCall);
        check_read(unzReadCurrentFile(archive, static_cast<char*>(buffer) + done, wanted) == wanted);
      }
    });
    // The checksum is verified only once the whole member has been read.
    check_read(unzeof(archive) == 1 && unzCloseCurrentFile(archive) == UNZ_OK);
    return {name, tensor};
  } catch (const Error&) {
    rethrow_at(text("\"{}\"", name));
  }
}

void write_member(zipFile archive, const std::string& name, const Tensor& tensor) {
  constexpr int kUtf8Name = 1 << 11;
  const std::string member = name + std::string(kSuffix);
  require(member.size() <= UINT16_MAX && member.find('\0') == std::string::npos, "a zip archive cannot hold this name");
  const zip_fileinfo info{.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
  check_write(zipOpenNewFileInZip4_64(archive, member.c_str(), &info, nullptr, 0, nullptr, 0, nullptr, /*method=*/0,
                                      /*level=*/0,
                                      /*raw=*/0, 0, 0, 0, nullptr, 0, 0, kUtf8Name, /*zip64=*/1));
  write_npy(tensor, [&](const void* data, int64_t bytes) { check_write(zipWriteInFileInZip(archive, data, bytes)); });
  check_write(zipCloseFileInZip(archive));
}

}  // namespace

NamedTensors read_npz(const std::filesystem::path& path, Device device, std::optional<DType> float_dtype) {
  constexpr int64_t kEmptyArchive = 22;  // which minizip cannot open
  const auto size = static_cast<int64_t>(std::filesystem::file_size(path));
  if (size == kEmptyArchive && InputFile(path).read(0, 4) == "PK\x05\x06") return {};
  const std::unique_ptr<void, int (*)(unzFile)> archive(unzOpen64(path.c_str()), unzClose);
  check_read(archive != nullptr);
  NamedTensors tensors;
  for (int status = unzGoToFirstFile(archive.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(archive.get())) {
    check_read(status == UNZ_OK);
    auto& [name, tensor] = tensors.emplace_back(read_member(archive.get(), size));
    if (tensor.dtype() != DType::String) tensor = tensor.to(device, with_floats_as(float_dtype, tensor.dtype()));
  }
  return tensors;
}

void write_npz(const OutputFile& file, const NamedTensors& tensors) {
  const auto close = [](zipFile archive) { return zipClose(archive, nullptr); };
  std::unique_ptr<void, decltype(close)> archive(zipOpen64(file.temporary_path().c_str(), APPEND_STATUS_CREATE));
  check_write(archive != nullptr ? ZIP_OK : ZIP_ERRNO);
  for (const auto& [name, tensor] : tensors) {
    try {
      write_member(archive.get(), name, tensor);
    } catch (const Error&) {
      rethrow_at(text("\"{}\"", name));
    }
  }
  check_write(close(archive.release()));
}

}  // namespace doppio::formats
