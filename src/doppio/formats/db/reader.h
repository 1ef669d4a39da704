#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "doppio/formats/db/database.h"

namespace doppio::formats {

struct Record {
  std::string key;
  std::string value;
  /// Its index in the database.
  int64_t position = 0;
};

/// An endless series of one shard's records, which any threads may share.
///
/// A consumer reserves places in the series, which costs nothing and fixes who gets which record. Any thread then reads
/// them, and the consumer releases each when it has been used, or else hands it back for the next to reserve.
class Reader {
 public:
  struct Source {
    /// As the net named it.
    std::string name;
    DatabaseKind kind;
    int64_t shards = 1;
    int64_t shard = 0;
  };

  /// Where a reader stands: at the first record that has not been used.
  struct Bookmark {
    std::string key;
    std::optional<int64_t> position;
    int64_t serial = 0;
  };

  Reader(const std::filesystem::path& path, Source source, const std::optional<Bookmark>& start = {});
  /// A series that ends after these records.
  explicit Reader(std::vector<Record> records);

  const Source& source() const { return source_; }
  /// Null for a series that ends.
  const Database* database() const { return database_.get(); }

  /// The serial number of a place, unless the series has ended.
  std::optional<int64_t> reserve();
  /// The record lasts until it is released.
  const Record& read(int64_t serial);
  void release(int64_t serial);
  void hand_back(int64_t serial);

  Bookmark bookmark();

 private:
  /// Moves the cursor to the shard's next record.
  void advance();
  void read_up_to(int64_t serial);

  Source source_;
  std::unique_ptr<Database> database_;

  std::mutex reading_;  // taken before `mutex_`
  std::unique_ptr<Cursor> cursor_;
  int64_t position_ = -1;
  int64_t next_read_ = 0;

  std::mutex mutex_;
  int64_t next_serial_ = 0;
  std::set<int64_t> reserved_;
  std::set<int64_t> handed_back_;
  std::map<int64_t, Record> records_;
};

}  // namespace doppio::formats
