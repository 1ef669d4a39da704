// A minidb is a bare sequence of records: two 32-bit lengths, the key and the value.
#include <cstring>

#include "doppio/base/check.h"
#include "doppio/base/integers.h"
#include "doppio/formats/db/kinds.h"
#include "doppio/formats/file.h"
#include "doppio/formats/streamed_file.h"

namespace doppio::formats {
namespace {

struct Lengths {
  int32_t key, value;
};

class MiniCursor final : public Cursor {
 public:
  explicit MiniCursor(const InputFile& file) : file_(file) {}

  bool next() override {
    const int64_t start = end_;
    if (start == file_.size()) return false;
    std::memcpy(&lengths_, bytes_at(start, sizeof lengths_).data(), sizeof lengths_);
    require(lengths_.key > 0 && lengths_.value > 0, "it is damaged at byte {}, or not a minidb", start);
    const int64_t end = start + int64_t{sizeof lengths_} + lengths_.key + lengths_.value;
    require(end <= file_.size(), "it is truncated, or not a minidb: the record at byte {} is not whole", start);
    end_ = end;
    key_ = bytes_at(start + int64_t{sizeof lengths_}, lengths_.key);
    return true;
  }
  std::string_view key() override { return key_; }
  std::string_view value() override { return bytes_at(end_ - lengths_.value, lengths_.value); }

 private:
  /// Reads ahead a little, for small records.
  std::string_view bytes_at(int64_t offset, int64_t size) {
    require(offset + size <= file_.size(), "it is truncated: it ends within a record, at byte {}", file_.size());
    if (offset < held_begin_ || offset + size > held_end_) {
      const int64_t count = std::min(std::max(size, 16 * kKiB), file_.size() - offset);
      held_end_ = 0;
      if (std::ssize(buffer_) < count) buffer_.resize(count);
      file_.read(buffer_.data(), offset, count);
      held_begin_ = offset;
      held_end_ = offset + count;
    }
    return {buffer_.data() + (offset - held_begin_), static_cast<size_t>(size)};
  }

  const InputFile& file_;
  Lengths lengths_{};
  int64_t end_ = 0;
  std::string key_;
  std::string buffer_;
  int64_t held_begin_ = 0;
  int64_t held_end_ = 0;
};

class MiniDatabase final : public Database {
 public:
  explicit MiniDatabase(const std::filesystem::path& path) : file_(path) {}
  std::unique_ptr<Cursor> cursor() const override { return std::make_unique<MiniCursor>(file_); }
  int64_t most_bytes() const override { return file_.size(); }

 private:
  InputFile file_;
};

class MiniWriter final : public DatabaseWriter {
 public:
  explicit MiniWriter(const std::filesystem::path& path) : file_(path) {}

  void put(std::string_view key, std::string_view head, std::string_view tail) override {
    const size_t size = head.size() + tail.size();
    require(!key.empty() && size > 0 && std::max(key.size(), size) <= INT32_MAX,
            "a minidb's keys and values have 1 byte to 2 GiB");
    const Lengths lengths{static_cast<int32_t>(key.size()), static_cast<int32_t>(size)};
    for (const std::string_view piece : {{reinterpret_cast<const char*>(&lengths), sizeof lengths}, key, head, tail})
      file_.append(piece);
  }
  void commit() override { file_.commit(); }

 private:
  StreamedFile file_;
};

}  // namespace

std::unique_ptr<Database> open_minidb(const std::filesystem::path& path) {
  return std::make_unique<MiniDatabase>(path);
}

std::unique_ptr<DatabaseWriter> create_minidb(const std::filesystem::path& path) {
  return std::make_unique<MiniWriter>(path);
}

}  // namespace doppio::formats
