// Blobs in a database, as Caffe2 saves them: tensors in chunks, under the keys name#%0, name#%1 and so on.
#pragma once

#include <functional>
#include <map>

#include "doppio/base/files.h"
#include "doppio/formats/db/database.h"
#include "doppio/op/blob.h"

namespace doppio::formats {

struct SavedBlob {
  std::string name;
  Blob blob;
  /// In elements. With 0 a tensor is cut only where protobuf's limit demands it.
  int64_t chunk_size = 1'000'000;
  bool floats_as_bfloat16 = false;
};

/// Applies a serialized SerializationOptions message, whose first pattern that matches a name decides.
void apply_options(std::string_view options, std::span<SavedBlob> blobs);

/// The blobs are tensors, strings, mutexes, counters or database readers.
void write_checkpoint(DatabaseWriter& writer, std::span<const SavedBlob> blobs);

struct LoadOptions {
  /// If absent, each tensor goes where it was saved from.
  std::optional<Device> device;
  /// Where saved readers may open their databases. Without it, only tensors are read.
  const Files* files = nullptr;
};

/// The name to give a stored blob, or none to leave it out.
using Renaming = FunctionRef<std::optional<std::string>(std::string_view)>;

/// Fails unless every chosen blob is whole.
std::map<std::string, Blob> read_checkpoint(const Database& database, Renaming rename, const LoadOptions& options);

/// What a database's value holds, in a few words: a blob, a list of tensors, or so many bytes.
std::string describe_value(std::string_view value);

}  // namespace doppio::formats
