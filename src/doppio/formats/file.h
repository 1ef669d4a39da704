#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace doppio::formats {

/// Fails with errno's message.
void check_system(bool succeeded, std::string_view action);

/// A new name in the folder of `destination`.
std::filesystem::path temporary_beside(const std::filesystem::path& destination);

/// Waits until a file, or the entries of a folder, are on the disk.
void flush_to_disk(const std::filesystem::path& path);

/// A file open for reading at any offset, from any thread. Its errors leave the path to the caller.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  int64_t size() const { return size_; }
  /// It differs for any other file, and after any change.
  const std::string& identity() const { return identity_; }
  void read(void* buffer, int64_t offset, int64_t bytes) const;
  std::string read(int64_t offset, int64_t bytes) const;

 private:
  int descriptor_;
  int64_t size_ = 0;
  std::string identity_;
};

/// A file that is written beside its destination, and replaces it only when it is whole.
class OutputFile {
 public:
  explicit OutputFile(const std::filesystem::path& destination);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  /// For a library that opens the file itself.
  const std::filesystem::path& temporary_path() const { return temporary_; }
  void write(const void* data, int64_t bytes) const;
  /// Sets the disk to work on what was written, so that `commit` has less to wait for.
  void start_flushing() const;
  void commit();

 private:
  std::filesystem::path destination_;
  std::filesystem::path temporary_;
  int descriptor_;
};

}  // namespace doppio::formats
