#include "doppio/formats/messages.h"

#include <google/protobuf/descriptor.pb.h>

#include "doppio/formats/blob_proto.h"
#include "doppio/formats/tensor_proto.h"

namespace doppio::formats {

std::string message_descriptors() {
  google::protobuf::FileDescriptorProto file;
  wire::NetDef::descriptor()->file()->CopyTo(&file);
  return file.SerializeAsString();
}

std::string serialize_blob(const std::string& name, const Blob& blob) {
  wire::BlobProto message;
  message.set_name(name);
  if (!blob.holds_tensor()) {
    store_object(blob, message);
    return message.SerializeAsString();
  }
  const Tensor& whole = blob.stored_tensor();
  const Tensor elements = whole.to(Device::cpu()).contiguous().reshape({whole.count()});
  elements.storage().begin(Access::Read, Stream());
  message.set_type("Tensor");
  Serialized record = serialize_chunk(whole, elements, 0);
  record.nest(message.SerializeAsString(), wire::BlobProto::kTensorFieldNumber);
  require(record.size() <= INT_MAX, "\"{}\" is above protobuf's limit of 2 GiB; Save cuts it into chunks", name);
  return record.head.append(record.tail);
}

Blob parse_blob(std::string_view bytes, const Files& files) {
  const auto [tensors, rest] = split_fields(bytes, {wire::BlobProto::kTensorFieldNumber}, "blob");
  if (parse_binary<wire::BlobProto>(rest, "blob").type() != "Tensor")
    return restore_object(parse_binary<wire::BlobProto>(bytes, "blob"), files);
  require(tensors.size() == 1, "the blob holds {} tensors", tensors.size());
  const StoredChunk chunk(tensors[0].bytes);
  // An element takes at least a byte.
  require(chunk.end - chunk.begin == chunk.shape.product() && chunk.shape.product() <= std::ssize(bytes),
          "the blob holds only a part of {}{}", chunk.dtype, chunk.shape);
  const Tensor host = Tensor::empty(chunk.shape, chunk.dtype);
  chunk.read_into(host.raw());
  return chunk.dtype == DType::String ? host : host.to(chunk.device);
}

}  // namespace doppio::formats
