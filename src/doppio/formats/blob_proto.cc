#include "doppio/formats/blob_proto.h"

#include "doppio/formats/db/reader.h"
#include "doppio/op/counter.h"

namespace doppio::formats {
namespace {

constexpr auto kString = "std::string";
constexpr auto kMutex = "std::unique_ptr<std::mutex>";
constexpr auto kCounter = "std::unique_ptr<Counter<int64_t>>";
constexpr auto kReader = "DBReader";

std::string serialize(Reader& reader, const std::string& name) {
  const auto& [source, kind, shards, shard] = reader.source();
  const Reader::Bookmark bookmark = reader.bookmark();
  wire::DBReaderProto message;
  message.set_name(name);
  message.set_source(source);
  message.set_db_type(std::string(to_string(kind)));
  // Caffe2 cannot seek in a minidb, and refuses a reader that asks it to.
  *(kind == DatabaseKind::MiniDB ? message.mutable_unsorted_key() : message.mutable_key()) = bookmark.key;
  message.set_num_shards(shards);
  message.set_shard_id(shard);
  message.set_position(*bookmark.position);
  message.set_serial(bookmark.serial);
  return message.SerializeAsString();
}

void restore_reader(Blob& blob, std::string_view bytes, const Files& files) {
  const auto message = parse_binary<wire::DBReaderProto>(bytes, "database reader");
  std::optional<Reader::Bookmark> start;
  if (message.has_key() || message.has_unsorted_key()) {
    start = {message.has_key() ? message.key() : message.unsorted_key(),
             message.has_position() ? std::optional(message.position()) : std::nullopt,
             std::clamp<int64_t>(message.serial(), 0, INT64_MAX / 2)};
  }
  const Reader::Source source{message.source(), parse_database_kind(message.db_type()), message.num_shards(),
                              message.shard_id()};
  blob.emplace<Reader>(files.resolve(source.name), source, start);
}

}  // namespace

void store_object(const Blob& blob, wire::BlobProto& message) {
  if (blob.holds<std::string>()) {
    message.set_type(kString);
    message.set_content(blob.get<std::string>());
  } else if (blob.holds<std::mutex>()) {
    message.set_type(kMutex);
    message.set_content("");
  } else if (blob.holds<Counter>()) {
    message.set_type(kCounter);
    message.mutable_tensor()->set_data_type(wire::TensorProto::INT64);
    message.mutable_tensor()->add_dims(1);
    message.mutable_tensor()->add_int64_data(blob.get<Counter>());
  } else {
    require(blob.holds<Reader>(), "it holds {}, which cannot be saved", blob);
    message.set_type(kReader);
    message.set_content(serialize(blob.get<Reader>(), message.name()));
  }
}

Blob restore_object(const wire::BlobProto& message, const Files& files) {
  Blob blob;
  if (message.type() == kString) {
    blob.emplace<std::string>(message.content());
  } else if (message.type() == kMutex) {
    blob.emplace<std::mutex>();
  } else if (message.type() == kCounter) {
    require(message.tensor().int64_data_size() == 1, "a counter must hold one int64");
    blob.emplace<Counter>(message.tensor().int64_data(0));
  } else {
    require(message.type() == kReader, "it is a {}, which cannot be loaded", message.type());
    restore_reader(blob, message.content(), files);
  }
  return blob;
}

}  // namespace doppio::formats
