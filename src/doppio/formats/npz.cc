#include "doppio/formats/npz.h"

#include <minizip/unzip.h>
#include <minizip/zip.h>

#include "doppio/base/check.h"
#include "doppio/base/integers.h"
#include "doppio/device/cpu/host.h"
#include "doppio/formats/npy.h"
#include "doppio/formats/text.h"

namespace doppio::formats {
namespace {

constexpr std::string_view kSuffix = ".npy";
constexpr int64_t kLargestCall = kGiB;       // minizip counts in 32 bits
constexpr uint64_t kBestCompression = 1032;  // of deflate

void check_read(bool succeeded) { require(succeeded, "the zip archive is truncated or damaged"); }
void check_write(int status) { require(status == ZIP_OK, "cannot write it: the disk may be full"); }

/// Visits each member while it is the archive's current one.
void for_each_member(unzFile archive, FunctionRef<void(const unz_file_info64&)> visit) {
  int64_t count = 0;
  for (int status = unzGoToFirstFile(archive); status != UNZ_END_OF_LIST_OF_FILE; status = unzGoToNextFile(archive)) {
    // From this count on, minizip finds the end of the list only by failing to read on.
    if (status == UNZ_BADZIPFILE && count >= UINT16_MAX) return;
    unz_file_info64 info{};
    check_read(status == UNZ_OK &&
               unzGetCurrentFileInfo64(archive, &info, nullptr, 0, nullptr, 0, nullptr, 0) == UNZ_OK);
    visit(info);
    ++count;
  }
}

/// What all members inflate to. Those of a zip bomb overlap, or claim more than deflate can give.
int64_t inflated_bytes(unzFile archive, uint64_t unclaimed_bytes) {
  constexpr int kEncrypted = 1;
  int64_t total = 0;
  for_each_member(archive, [&](const unz_file_info64& info) {
    const bool is_deflated = info.compression_method == Z_DEFLATED;
    require((is_deflated || info.compression_method == 0) && (info.flag & kEncrypted) == 0,
            "the zip archive is encrypted, or compressed by another method than NumPy's");
    check_read(info.compressed_size <= unclaimed_bytes &&
               info.uncompressed_size <= info.compressed_size * (is_deflated ? kBestCompression : 1));
    unclaimed_bytes -= info.compressed_size;
    total += static_cast<int64_t>(info.uncompressed_size);
  });
  return total;
}

std::pair<std::string, Tensor> read_member(unzFile archive, const unz_file_info64& info) {
  std::string name(info.size_filename, '\0');
  check_read(unzGetCurrentFileInfo64(archive, nullptr, name.data(), name.size(), nullptr, 0, nullptr, 0) == UNZ_OK);
  require_name(name);
  require(name.ends_with(kSuffix), "it is a zip archive, but its member \"{}\" is not a .npy file", name);
  name.resize(name.size() - kSuffix.size());
  try {
    check_read(unzOpenCurrentFile(archive) == UNZ_OK);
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
  require(member.size() <= UINT16_MAX, "a zip archive cannot hold this name");
  const zip_fileinfo info{.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
  check_write(zipOpenNewFileInZip4_64(archive, member.c_str(), &info, nullptr, 0, nullptr, 0, nullptr, /*method=*/0,
                                      /*level=*/0,
                                      /*raw=*/0, 0, 0, 0, nullptr, 0, 0, kUtf8Name, /*zip64=*/1));
  write_npy(tensor, [&](const void* data, int64_t bytes) { check_write(zipWriteInFileInZip(archive, data, bytes)); });
  check_write(zipCloseFileInZip(archive));
}

}  // namespace

NamedTensors read_npz(const std::filesystem::path& path, const Destination& destination) {
  constexpr int64_t kEmptyArchive = 22;  // which minizip cannot open
  const auto size = static_cast<int64_t>(std::filesystem::file_size(path));
  if (size == kEmptyArchive && InputFile(path).read(0, 4) == "PK\x05\x06") return {};
  const std::unique_ptr<void, int (*)(unzFile)> archive(unzOpen64(path.c_str()), unzClose);
  check_read(archive != nullptr);
  const int64_t bytes = inflated_bytes(archive.get(), size);
  if (bytes > size && destination.device.is_cpu()) cpu::require_room(bytes, "its arrays");
  NamedTensors tensors;
  for_each_member(archive.get(), [&](const unz_file_info64& info) {
    auto [name, tensor] = read_member(archive.get(), info);
    tensors.emplace_back(std::move(name), destination.receive(tensor));
  });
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
