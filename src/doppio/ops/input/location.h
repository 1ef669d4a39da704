#pragma once

#include "doppio/base/files.h"
#include "doppio/formats/db/database.h"
#include "doppio/op/registry.h"

namespace doppio::ops {

/// The attributes that say which kind of database an operator means, and where names count from.
struct DatabaseLocation {
  formats::DatabaseKind kind = formats::DatabaseKind::LevelDB;
  bool absolute = false;

  Schema& describe_kind(Schema& s) {
    return s.choice("db_type", kind, {"minidb", "lmdb", "leveldb"}, "the kind of database");
  }
  void describe(Schema& s) {
    describe_kind(s).required();
    s.attribute("absolute_path", absolute, "do not put the workspace's root folder before the name");
  }
  std::filesystem::path path(const Context& ctx, std::string_view name) const {
    return ctx.files().resolve(name, !absolute);
  }
};

}  // namespace doppio::ops
