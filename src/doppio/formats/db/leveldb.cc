#include <fcntl.h>
#include <google/protobuf/io/coded_stream.h>
#include <leveldb/db.h>
#include <leveldb/env.h>
#include <leveldb/helpers/memenv.h>

#include <atomic>
#include <cstdio>
#include <utility>

#include "doppio/base/check.h"
#include "doppio/base/integers.h"
#include "doppio/formats/db/kinds.h"
#include "doppio/formats/file.h"
#include "doppio/formats/regex.h"

namespace doppio::formats {
namespace {

namespace fs = std::filesystem;
using leveldb::Status;

void check(const Status& status) {
  if (!status.ok()) fail("LevelDB: {}", status.ToString());
}

std::unique_ptr<leveldb::DB> open(const fs::path& folder, const leveldb::Options& options) {
  leveldb::DB* opened = nullptr;
  check(leveldb::DB::Open(options, folder.string(), &opened));
  return std::unique_ptr<leveldb::DB>(opened);
}

/// A table's footer has no checksum, and LevelDB allocates what it claims, at times while it holds a lock.
Status check_footer(const std::string& table) try {
  constexpr int64_t kFooterBytes = 48;
  constexpr int kNumbers = 4;  // two offsets and two sizes, as varints
  const InputFile file(table);
  const std::string footer = file.read(std::max<int64_t>(file.size() - kFooterBytes, 0), kFooterBytes);
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(footer.data()), kFooterBytes);
  for (int i = 0; i < kNumbers; ++i) {
    uint64_t number = 0;
    require(input.ReadVarint64(&number) && std::cmp_less(number, file.size()), "its footer is damaged");
  }
  return Status::OK();
} catch (const std::exception& error) {
  return Status::Corruption(table, error.what());
}

/// LevelDB locks its folder and writes to it, even to read. Here all that goes to memory.
class ReadOnlyDisk final : public leveldb::EnvWrapper {
 public:
  explicit ReadOnlyDisk(leveldb::Env* memory) : EnvWrapper(memory) {}

  Status NewSequentialFile(const std::string& name, leveldb::SequentialFile** file) override {
    return home_of(name).NewSequentialFile(name, file);
  }
  Status NewRandomAccessFile(const std::string& name, leveldb::RandomAccessFile** file) override {
    const Status sound = target()->FileExists(name) ? Status::OK() : check_footer(name);
    return sound.ok() ? home_of(name).NewRandomAccessFile(name, file) : sound;
  }
  bool FileExists(const std::string& name) override { return home_of(name).FileExists(name); }
  Status GetChildren(const std::string& folder, std::vector<std::string>* names) override {
    return Default()->GetChildren(folder, names);
  }
  /// Only the recovery of the log may make tables. A compaction would copy the database into memory.
  Status NewWritableFile(const std::string& name, leveldb::WritableFile** file) override {
    return compacting ? Status::NotSupported("compaction") : target()->NewWritableFile(name, file);
  }
  void Schedule(void (*work)(void*), void* argument) override {
    compacting = true;
    target()->Schedule(work, argument);
  }

  std::atomic<bool> compacting = false;

 private:
  Env& home_of(const std::string& name) const { return target()->FileExists(name) ? *target() : *Default(); }
};

class LevelCursor final : public Cursor {
 public:
  explicit LevelCursor(leveldb::DB& database) {
    leveldb::ReadOptions options;
    options.verify_checksums = true;
    options.fill_cache = false;
    at_.reset(database.NewIterator(options));
  }

  bool next() override {
    if (!std::exchange(started_, true)) {
      at_->SeekToFirst();
    } else if (at_->Valid()) {
      at_->Next();
    }
    check(at_->status());
    return at_->Valid();
  }
  std::string_view key() override { return {at_->key().data(), at_->key().size()}; }
  std::string_view value() override { return {at_->value().data(), at_->value().size()}; }

 private:
  std::unique_ptr<leveldb::Iterator> at_;
  bool started_ = false;
};

class LevelDatabase final : public Database {
 public:
  explicit LevelDatabase(const fs::path& folder) {
    constexpr int64_t kBestCompression = 32;
    const InputFile current(folder / kLevelDbCurrent);
    require(!current.read(0, current.size()).contains('/'), "its file {} leads elsewhere", kLevelDbCurrent);
    for (const fs::directory_entry& entry : fs::directory_iterator(folder))
      most_bytes_ += entry.is_regular_file() ? kBestCompression * static_cast<int64_t>(entry.file_size()) : 0;
    leveldb::Options options;
    options.env = &disk_;
    options.paranoid_checks = true;
    database_ = open(folder, options);
  }
  std::unique_ptr<Cursor> cursor() const override { return std::make_unique<LevelCursor>(*database_); }
  int64_t most_bytes() const override { return most_bytes_; }

 private:
  std::unique_ptr<leveldb::Env> memory_{leveldb::NewMemEnv(leveldb::Env::Default())};
  ReadOnlyDisk disk_{memory_.get()};
  std::unique_ptr<leveldb::DB> database_;
  int64_t most_bytes_ = 0;
};

/// Replacing a folder removes all that is in it.
void require_replaceable(const fs::path& folder) {
  static const std::regex kOwn(R"(CURRENT|LOCK|LOG(\.old)?|MANIFEST-\d+|\d+\.(log|ldb|sst|dbtmp))");
  if (!exists(folder)) return;
  require(is_directory(folder), "it exists, and is not a folder");
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    require(exists(folder / kLevelDbCurrent) && entry.is_regular_file() && std::regex_match(name, kOwn),
            "it holds \"{}\", which is no part of a LevelDB", name);
  }
}

class LevelWriter final : public DatabaseWriter {
 public:
  explicit LevelWriter(const fs::path& folder) : folder_(folder), aside_{temporary_beside(folder)} {
    require_replaceable(folder);
    leveldb::Options options;
    options.create_if_missing = options.error_if_exists = true;
    options.write_buffer_size = 64 * kMiB;
    options.max_file_size = 256 * kMiB;
    database_ = open(aside_.path, options);
  }

  void put(std::string_view key, std::string_view head, std::string_view tail) override {
    // LevelDB would cut a length to 32 bits in silence.
    require(key.size() + head.size() + tail.size() <= INT32_MAX, "a LevelDB's records have at most 2 GiB");
    value_.assign(head).append(tail);
    check(database_->Put({}, {key.data(), key.size()}, value_));
  }

  void commit() override {
    // A truncated log passes for a crash, and loses its last records in silence. This range of no keys empties it.
    const leveldb::Slice nothing;
    database_->CompactRange(&nothing, &nothing);
    check(database_->Delete({}, nothing));  // reports any failure in the background
    database_.reset();
    for (const fs::directory_entry& entry : fs::directory_iterator(aside_.path)) flush_to_disk(entry.path());
    flush_to_disk(aside_.path);
    require_replaceable(folder_);
    const unsigned flags = exists(folder_) ? RENAME_EXCHANGE : 0;
    check_system(renameat2(AT_FDCWD, aside_.path.c_str(), AT_FDCWD, folder_.c_str(), flags) == 0, "replace it");
    flush_to_disk(folder_.parent_path());
  }

 private:
  struct Aside {
    fs::path path;
    ~Aside() {
      std::error_code ignored;
      remove_all(path, ignored);
    }
  };

  fs::path folder_;
  Aside aside_;
  std::unique_ptr<leveldb::DB> database_;
  std::string value_;
};

}  // namespace

std::unique_ptr<Database> open_leveldb(const fs::path& path) { return std::make_unique<LevelDatabase>(path); }

std::unique_ptr<DatabaseWriter> create_leveldb(const fs::path& path) { return std::make_unique<LevelWriter>(path); }

}  // namespace doppio::formats
