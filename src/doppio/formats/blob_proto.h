// Caffe2's BlobProto, for the blobs that are not tensors.
#pragma once

#include "doppio/base/files.h"
#include "doppio/formats/wire.h"
#include "doppio/op/blob.h"

namespace doppio::formats {

inline constexpr std::string_view kChunkMark = "#%";

void store_object(const Blob& blob, wire::BlobProto& message);
Blob restore_object(const wire::BlobProto& message, const Files& files);

}  // namespace doppio::formats
