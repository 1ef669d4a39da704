// What a front end needs of Caffe2's messages beyond nets.
#pragma once

#include "doppio/base/files.h"
#include "doppio/op/blob.h"

namespace doppio::formats {

/// caffe2.proto as a serialized FileDescriptorProto, from which other languages make their message classes.
std::string message_descriptors();

/// A whole blob as one BlobProto.
std::string serialize_blob(const std::string& name, const Blob& blob);
Blob parse_blob(std::string_view bytes, const Files& files);

}  // namespace doppio::formats
