#pragma once

#include "doppio/formats/db/database.h"

namespace doppio::formats {

/// The files by which a folder is known.
inline constexpr auto kLmdbData = "data.mdb";
inline constexpr auto kLevelDbCurrent = "CURRENT";

std::unique_ptr<Database> open_minidb(const std::filesystem::path& path);
std::unique_ptr<Database> open_lmdb(const std::filesystem::path& path);
std::unique_ptr<Database> open_leveldb(const std::filesystem::path& path);

std::unique_ptr<DatabaseWriter> create_minidb(const std::filesystem::path& path);
std::unique_ptr<DatabaseWriter> create_lmdb(const std::filesystem::path& path);
std::unique_ptr<DatabaseWriter> create_leveldb(const std::filesystem::path& path);

}  // namespace doppio::formats
