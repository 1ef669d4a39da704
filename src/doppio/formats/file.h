#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace doppio::formats {

/// A file open for reading at any offset, from any thread. Its errors leave the path to the caller.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  int64_t size() const { return size_; }
  void read(void* buffer, int64_t offset, int64_t bytes) const;
  std::string read(int64_t offset, int64_t bytes) const;

 private:
  int descriptor_;
  int64_t size_ = 0;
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
  void commit();

 private:
  std::filesystem::path destination_;
  std::filesystem::path temporary_;
  int descriptor_;
};

}  // namespace doppio::formats
