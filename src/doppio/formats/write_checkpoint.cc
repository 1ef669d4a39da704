#include <set>

#include "doppio/base/integers.h"
#include "doppio/base/interrupt.h"
#include "doppio/base/parallel.h"
#include "doppio/formats/blob_proto.h"
#include "doppio/formats/checkpoint.h"
#include "doppio/formats/regex.h"
#include "doppio/formats/tensor_proto.h"
#include "doppio/formats/text.h"

namespace doppio::formats {
namespace {

/// One record: a run of a tensor's elements, or another blob.
struct Piece {
  const SavedBlob* saved;
  /// The tensor's elements in row-major order.
  Tensor elements;
  int64_t index = 0;
  int64_t begin = 0;
};

/// A number takes at most 10 bytes, so that these stay well below protobuf's limit.
constexpr int64_t kMostElements = 100'000'000;

int64_t chunk_end(const Tensor& elements, int64_t begin, int64_t chunk_size) {
  const int64_t most = chunk_size > 0 ? std::min(chunk_size, kMostElements) : kMostElements;
  const int64_t end = std::min(begin + most, elements.count());
  if (elements.dtype() != DType::String) return end;
  int64_t bytes = 0;
  for (int64_t i = begin; i < end; ++i) {
    bytes += std::ssize(elements.raw<std::string>()[i]);
    if (bytes > kGiB && i > begin) return i;
  }
  return end;
}

std::vector<Piece> pieces_of(std::span<const SavedBlob> blobs) {
  std::vector<Piece> pieces;
  std::set<std::string_view> names;
  for (const SavedBlob& saved : blobs) {
    require_name(saved.name);
    require(names.insert(saved.name).second, "two blobs would be saved as \"{}\"", saved.name);
    require(!saved.name.empty() && !saved.name.contains(kChunkMark),
            "a blob cannot be saved as \"{}\": a name must not be empty, or hold {}", saved.name, kChunkMark);
    if (!saved.blob.holds_tensor()) {
      pieces.push_back({&saved});
      continue;
    }
    const Tensor elements = saved.blob.stored_tensor().contiguous().reshape({saved.blob.stored_tensor().count()});
    for (int64_t index = 0, begin = 0; index == 0 || begin < elements.count(); ++index) {
      const int64_t end = chunk_end(elements, begin, saved.chunk_size);
      pieces.push_back({&saved, elements.slice(0, begin, end - begin), index, std::exchange(begin, end)});
    }
  }
  return pieces;
}

Serialized serialize(const Piece& piece, int64_t record_count) {
  wire::BlobProto message;
  message.set_name(piece.saved->name);
  message.set_record_count(record_count);
  try {
    if (!piece.elements.defined()) {
      store_object(piece.saved->blob, message);
      return {message.SerializeAsString()};
    }
    message.set_type("Tensor");
    Serialized record = serialize_chunk(piece.saved->blob.stored_tensor(), piece.elements, piece.begin,
                                        piece.saved->floats_as_bfloat16);
    record.nest(message.SerializeAsString(), wire::BlobProto::kTensorFieldNumber);
    return record;
  } catch (const std::exception&) {
    rethrow_at(text("blob \"{}\"", piece.saved->name));
  }
}

/// The library recurses over a pattern, and by default backtracks without end.
std::regex compile(const std::string& pattern) try {
  constexpr size_t kLongest = 4096;
  require(pattern.size() <= kLongest, "a blob_name_regex may have at most {} bytes", kLongest);
  return std::regex(pattern.empty() ? R"([\s\S]*)" : pattern,
                    std::regex::ECMAScript | std::regex_constants::__polynomial);
} catch (const std::regex_error&) {
  fail("the blob_name_regex \"{}\" is not valid, or repeats too much", printable(pattern));
}

}  // namespace

void apply_options(std::string_view options, std::span<SavedBlob> blobs) {
  const auto message = parse_binary<wire::SerializationOptions>(options, "SerializationOptions");
  std::vector<std::regex> patterns;
  for (const auto& option : message.options()) patterns.push_back(compile(option.blob_name_regex()));
  for (SavedBlob& saved : blobs) {
    const auto match = std::ranges::find_if(
        patterns, [&](const std::regex& pattern) { return std::regex_match(saved.name, pattern); });
    if (match == patterns.end()) continue;
    const auto chosen = message.options().begin() + (match - patterns.begin());
    if (chosen->chunk_size() != 0) saved.chunk_size = std::max<int64_t>(chosen->chunk_size(), 0);
    saved.floats_as_bfloat16 = chosen->float_format() == wire::BlobSerializationOptions::FLOAT_BFLOAT16;
  }
}

void write_checkpoint(DatabaseWriter& writer, std::span<const SavedBlob> blobs) {
  std::vector<Piece> pieces = pieces_of(blobs);
  const int64_t at_once = num_threads();
  for (int64_t first = 0; first < std::ssize(pieces); first += at_once) {
    poll_interrupt();
    const std::span group = std::span(pieces).subspan(first, std::min(at_once, std::ssize(pieces) - first));
    int64_t bytes = 0;
    for (Piece& piece : group) {
      if (!piece.elements.defined()) continue;
      piece.elements = piece.elements.to(Device::cpu());
      piece.elements.storage().begin(Access::Read, Stream());
      bytes += piece.elements.dtype() == DType::Float32 ? 0 : piece.elements.bytes();
    }
    std::vector<Serialized> records(group.size());
    parallel_for(std::ssize(group), bytes > kMiB ? 1 : at_once, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) records[i] = serialize(group[i], std::ssize(pieces));
    });
    for (size_t i = 0; i < group.size(); ++i) {
      const std::string& name = group[i].saved->name;
      writer.put(group[i].elements.defined() ? text("{}{}{}", name, kChunkMark, group[i].index) : name, records[i].head,
                 records[i].tail);
      group[i].elements = {};
    }
  }
  writer.commit();
}

}  // namespace doppio::formats
