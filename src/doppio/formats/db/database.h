// minidb, LMDB and LevelDB behind one interface. Errors leave the path to the caller.
#pragma once

#include <filesystem>
#include <memory>
#include <span>

namespace doppio::formats {

enum class DatabaseKind : uint8_t { MiniDB, LMDB, LevelDB };

std::string_view to_string(DatabaseKind kind);
/// In any case.
DatabaseKind parse_database_kind(std::string_view name);
/// The kind that is stored there. Any file counts as a minidb, which has no header.
DatabaseKind kind_at(const std::filesystem::path& path);
bool database_exists(const std::filesystem::path& path, DatabaseKind kind);
/// From a file's first bytes: whether they could be the lengths of a checkpoint's first record.
bool starts_like_minidb(std::string_view start);

/// Goes through a database's records, in one thread at a time. What it returns lasts until it moves.
class Cursor {
 public:
  virtual ~Cursor() = default;
  /// Moves to the next record, at first the first. False at the end.
  virtual bool next() = 0;
  virtual std::string_view key() = 0;
  virtual std::string_view value() = 0;
};

/// A database open for reading, which changes no file and locks no one out. It must outlive its cursors.
class Database {
 public:
  virtual ~Database() = default;
  virtual std::unique_ptr<Cursor> cursor() const = 0;
  /// A bound on the size of all its values together.
  virtual int64_t most_bytes() const = 0;
};

/// Writes a new database aside, which replaces the one at its path only when it is whole.
class DatabaseWriter {
 public:
  virtual ~DatabaseWriter() = default;
  /// The value is the two pieces joined. A minidb keeps the order of its records, and the others sort them by key.
  virtual void put(std::string_view key, std::string_view head, std::string_view tail) = 0;
  virtual void commit() = 0;
};

std::unique_ptr<Database> open_database(const std::filesystem::path& path, DatabaseKind kind);
std::unique_ptr<DatabaseWriter> create_database(const std::filesystem::path& path, DatabaseKind kind);

}  // namespace doppio::formats
