#include "doppio/formats/streamed_file.h"

#include "doppio/base/integers.h"

namespace doppio::formats {

void StreamedFile::append(std::string_view bytes) {
  if (std::ssize(pending_) + std::ssize(bytes) < kMiB) return void(pending_ += bytes);
  file_.write(pending_.data(), std::ssize(pending_));
  pending_.clear();
  file_.write(bytes.data(), std::ssize(bytes));
  file_.start_flushing();
}

void StreamedFile::commit() {
  file_.write(pending_.data(), std::ssize(pending_));
  file_.commit();
}

}  // namespace doppio::formats
