#include <lmdb.h>

#include <algorithm>

#include "doppio/base/check.h"
#include "doppio/base/integers.h"
#include "doppio/formats/db/kinds.h"
#include "doppio/formats/file.h"

namespace doppio::formats {
namespace {

namespace fs = std::filesystem;

void check(int status) {
  if (status != MDB_SUCCESS) fail("LMDB: {}", mdb_strerror(status));
}

template <class T, auto Close>
using Handle = std::unique_ptr<T, decltype([](T* handle) { Close(handle); })>;
using Environment = Handle<MDB_env, mdb_env_close>;
using Transaction = Handle<MDB_txn, mdb_txn_abort>;

/// No lock is needed, since the file is the writer's own.
Environment open_environment(const fs::path& file) {
  MDB_env* made = nullptr;
  check(mdb_env_create(&made));
  Environment environment(made);
  check(mdb_env_set_mapsize(made, kMiB));
  check(mdb_env_open(made, file.c_str(), MDB_NOSYNC | MDB_NOSUBDIR | MDB_NOLOCK | MDB_NOTLS, 0));
  return environment;
}

class LmdbWriter final : public DatabaseWriter {
 public:
  explicit LmdbWriter(const fs::path& folder)
      : file_(folder / kLmdbData), environment_(open_environment(file_.temporary_path())) {}

  void put(std::string_view key, std::string_view head, std::string_view tail) override {
    const auto size = static_cast<int64_t>(key.size() + head.size() + tail.size());
    if (size > room_) restart(size);
    room_ -= size + kOverhead;
    MDB_val name{key.size(), const_cast<char*>(key.data())};
    MDB_val value{head.size() + tail.size(), nullptr};
    check(mdb_put(transaction_.get(), table_, &name, &value, MDB_RESERVE | MDB_NOOVERWRITE));
    std::ranges::copy(tail, std::ranges::copy(head, static_cast<char*>(value.mv_data)).out);
  }

  void commit() override {
    finish_transaction();
    // LMDB leaves unwritten any free pages at the end, which would look like a truncation.
    resize_file(file_.temporary_path(), used_bytes());
    environment_.reset();
    file_.commit();
  }

 private:
  /// What a record may cost in pages that are copied or split.
  static constexpr int64_t kOverhead = 32 * kKiB;

  int64_t used_bytes() const {
    MDB_envinfo info{};
    MDB_stat pages{};
    check(mdb_env_info(environment_.get(), &info));
    check(mdb_env_stat(environment_.get(), &pages));
    return static_cast<int64_t>((info.me_last_pgno + 1) * pages.ms_psize);
  }

  void finish_transaction() {
    if (transaction_) check(mdb_txn_commit(transaction_.release()));
    file_.start_flushing();
  }

  /// A transaction holds its pages in memory, and the map can grow only between two.
  void restart(int64_t size) {
    finish_transaction();
    room_ = std::max(size, 32 * kMiB);
    check(mdb_env_set_mapsize(environment_.get(), round_up(used_bytes() + 2 * room_, kMiB)));
    MDB_txn* begun = nullptr;
    check(mdb_txn_begin(environment_.get(), nullptr, 0, &begun));
    transaction_.reset(begun);
    check(mdb_dbi_open(begun, nullptr, 0, &table_));
  }

  OutputFile file_;
  Environment environment_;
  Transaction transaction_;
  MDB_dbi table_ = 0;
  int64_t room_ = 0;
};

}  // namespace

std::unique_ptr<DatabaseWriter> create_lmdb(const fs::path& path) {
  require(!exists(path / kLevelDbCurrent), "it holds a LevelDB");
  if (create_directory(path)) flush_to_disk(path.parent_path());
  return std::make_unique<LmdbWriter>(path);
}

}  // namespace doppio::formats
