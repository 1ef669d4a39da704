#include "doppio/formats/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>
#include <system_error>

#include "doppio/base/check.h"
#include "doppio/base/finally.h"

namespace doppio::formats {

void check_system(bool succeeded, std::string_view action) {
  if (!succeeded) fail("cannot {}: {}", action, std::system_category().message(errno));
}

std::filesystem::path temporary_beside(const std::filesystem::path& destination) {
  return destination.parent_path() / text(".doppio-{:08x}.part", std::random_device()());
}

void flush_to_disk(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  const Finally closing([&] { close(descriptor); });
  check_system(descriptor >= 0 && (fsync(descriptor) == 0 || errno == EINVAL), "write it");
}

InputFile::InputFile(const std::filesystem::path& path)
    : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  check_system(descriptor_ >= 0, "open it");
  struct stat status{};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    fail("it is {}", S_ISDIR(status.st_mode) ? "a folder, not a file" : "not a regular file");
  }
  size_ = status.st_size;
  identity_ =
      text("{} {} {} {} {}", status.st_dev, status.st_ino, size_, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

InputFile::~InputFile() { close(descriptor_); }

void InputFile::read(void* buffer, int64_t offset, int64_t bytes) const {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t got =
        TEMP_FAILURE_RETRY(pread(descriptor_, static_cast<char*>(buffer) + done, bytes - done, offset + done));
    check_system(got >= 0, "read it");
    require(got > 0, "the file is truncated: it ends at byte {}", offset + done);
    done += got;
  }
}

std::string InputFile::read(int64_t offset, int64_t bytes) const {
  require(bytes >= 0 && bytes <= size_ - offset, "the file is truncated: it ends at byte {}", size_);
  std::string contents(bytes, '\0');
  read(contents.data(), offset, bytes);
  return contents;
}

OutputFile::OutputFile(const std::filesystem::path& destination)
    : destination_(std::filesystem::weakly_canonical(std::filesystem::absolute(destination))),
      temporary_(temporary_beside(destination_)) {
  struct stat existing{};
  const bool replaces = stat(destination_.c_str(), &existing) == 0;
  require(!replaces || S_ISREG(existing.st_mode), "it exists, and is not a regular file");
  descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
  check_system(descriptor_ >= 0, "write it");
  if (replaces) fchmod(descriptor_, existing.st_mode);
}

OutputFile::~OutputFile() {
  close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::write(const void* data, int64_t bytes) const {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t put = TEMP_FAILURE_RETRY(::write(descriptor_, static_cast<const char*>(data) + done, bytes - done));
    check_system(put >= 0, "write it");
    done += put;
  }
}

void OutputFile::start_flushing() const { sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WRITE); }

void OutputFile::commit() {
  check_system(fsync(descriptor_) == 0 && rename(temporary_.c_str(), destination_.c_str()) == 0, "write it");
  temporary_.clear();
  flush_to_disk(destination_.parent_path());
}

}  // namespace doppio::formats
