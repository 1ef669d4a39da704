#include "doppio/formats/db/database.h"

#include <strings.h>

#include "doppio/base/check.h"
#include "doppio/formats/db/kinds.h"

namespace doppio::formats {
namespace {

struct Kind {
  const char* name;
  decltype(&open_minidb) open;
  decltype(&create_minidb) create;
};

constexpr Kind kKinds[] = {{"minidb", open_minidb, create_minidb},
                           {"lmdb", open_lmdb, create_lmdb},
                           {"leveldb", open_leveldb, create_leveldb}};

const Kind& entry_of(DatabaseKind kind) { return kKinds[static_cast<int>(kind)]; }

}  // namespace

std::string_view to_string(DatabaseKind kind) { return entry_of(kind).name; }

DatabaseKind parse_database_kind(std::string_view name) {
  for (const Kind& kind : kKinds) {
    if (strcasecmp(kind.name, std::string(name).c_str()) == 0) return static_cast<DatabaseKind>(&kind - kKinds);
  }
  fail("the database type must be minidb, lmdb or leveldb, got \"{}\"", name);
}

bool database_exists(const std::filesystem::path& path, DatabaseKind kind) {
  return is_regular_file(
      kind == DatabaseKind::MiniDB ? path : path / (kind == DatabaseKind::LMDB ? kLmdbData : kLevelDbCurrent));
}

DatabaseKind kind_at(const std::filesystem::path& path) {
  for (const DatabaseKind kind : {DatabaseKind::MiniDB, DatabaseKind::LMDB, DatabaseKind::LevelDB}) {
    if (database_exists(path, kind)) return kind;
  }
  fail("{}", exists(path) ? "it is not a regular file, nor a folder with an LMDB or a LevelDB" : "it does not exist");
}

bool starts_like_minidb(std::string_view start) {
  return start.size() > 8 && (start[0] | start[1]) != 0 && start[2] == '\0' && start[3] == '\0';
}

std::unique_ptr<Database> open_database(const std::filesystem::path& path, DatabaseKind kind) {
  const DatabaseKind found = kind_at(path);
  require(found == kind, "it is {}, but db_type says {}",
          found == DatabaseKind::MiniDB ? "one file, like a minidb" : text("a folder of {}", found), kind);
  return entry_of(kind).open(path);
}

std::unique_ptr<DatabaseWriter> create_database(const std::filesystem::path& path, DatabaseKind kind) {
  // A name that ends in a slash would have its own folder as its parent.
  const std::filesystem::path whole = weakly_canonical(absolute(path));
  return entry_of(kind).create(whole.has_filename() ? whole : whole.parent_path());
}

}  // namespace doppio::formats
