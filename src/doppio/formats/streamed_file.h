#pragma once

#include "doppio/formats/file.h"

namespace doppio::formats {

/// An OutputFile for pieces of any size, which keeps the disk busy while more are made.
class StreamedFile {
 public:
  explicit StreamedFile(const std::filesystem::path& destination) : file_(destination) {}

  void append(std::string_view bytes);
  void commit();

 private:
  OutputFile file_;
  std::string pending_;
};

}  // namespace doppio::formats
