#include <mutex>

#include "doppio/base/integers.h"
#include "doppio/base/interrupt.h"
#include "doppio/base/parallel.h"
#include "doppio/formats/blob_proto.h"
#include "doppio/formats/checkpoint.h"
#include "doppio/formats/tensor_proto.h"
#include "doppio/formats/text.h"
#include "doppio/tensor/describe.h"

namespace doppio::formats {
namespace {

/// A BlobProto, with its tensor left where it lies.
struct Envelope {
  explicit Envelope(std::string_view value) {
    const auto [tensors, rest] = split_fields(value, {wire::BlobProto::kTensorFieldNumber}, "blob");
    message = parse_binary<wire::BlobProto>(rest, "blob");
    require_parsed(message.has_type() && tensors.size() <= 1, "blob");
    if (message.type() != "Tensor") {
      message = parse_binary<wire::BlobProto>(value, "blob");
      return;
    }
    require_parsed(tensors.size() == 1, "blob");
    tensor = tensors[0].bytes;
  }

  wire::BlobProto message;
  std::optional<std::string_view> tensor;
};

/// Puts tensors together on the host. Any threads may add records.
class Assembly {
 public:
  Assembly(int64_t most_bytes, const LoadOptions& options) : room_(most_bytes), options_(options) {}

  void add(const std::string& name, std::string_view value) {
    const Envelope record(value);
    if (record.tensor) {
      const StoredChunk chunk(*record.tensor);
      chunk.read_into(place_of(name, chunk));
    }
    const std::scoped_lock lock(mutex_);
    promised_ = std::max(promised_, record.message.record_count());
    if (record.tensor || options_.files == nullptr) return;
    require(!tensors_.contains(name) && blobs_.emplace(name, restore_object(record.message, *options_.files)).second,
            "it is stored twice");
  }

  std::map<std::string, Blob> finish(int64_t records) {
    for (auto& [name, partial] : tensors_) {
      require(partial.filled == partial.tensor.count(), "blob \"{}\" is not whole: {} of its {} elements are there",
              name, partial.filled, partial.tensor.count());
    }
    require(records >= promised_, "it is truncated: {} of its {} records are there", records, promised_);
    for (auto& [name, partial] : tensors_) {
      const Tensor host = std::move(partial.tensor);
      blobs_[name] = host.dtype() == DType::String ? host : host.to(options_.device.value_or(partial.device));
    }
    return std::move(blobs_);
  }

 private:
  struct Partial {
    Tensor tensor;
    Device device;
    /// The end of each chunk, by its start.
    std::map<int64_t, int64_t> chunks;
    int64_t filled = 0;
  };

  std::byte* place_of(const std::string& name, const StoredChunk& chunk) {
    const std::scoped_lock lock(mutex_);
    require(!blobs_.contains(name), "it is stored twice");
    auto& [tensor, device, chunks, filled] = tensors_[name];
    if (!tensor.defined()) {
      // An element takes at least a byte.
      require(chunk.shape.product() <= room_, "it is not whole: the database is too small for {}{}", chunk.dtype,
              chunk.shape);
      room_ -= chunk.shape.product();
      tensor = Tensor::empty(chunk.shape, chunk.dtype);
      device = chunk.device;
    }
    require(tensor.dtype() == chunk.dtype && tensor.shape() == chunk.shape, "one chunk is of {}, and another of {}{}",
            tensor, chunk.dtype, chunk.shape);
    const auto [place, added] = chunks.emplace(chunk.begin, chunk.end);
    const bool apart = added && (place == chunks.begin() || std::prev(place)->second <= chunk.begin) &&
                       (std::next(place) == chunks.end() || std::next(place)->first >= chunk.end);
    require(apart, "the chunk of elements {} to {} is repeated, or overlaps another", chunk.begin, chunk.end);
    filled += chunk.end - chunk.begin;
    return tensor.raw() + chunk.begin * item_size(chunk.dtype);
  }

  std::mutex mutex_;
  int64_t room_;
  const LoadOptions& options_;
  int64_t promised_ = 0;
  std::map<std::string, Partial> tensors_;
  std::map<std::string, Blob> blobs_;
};

}  // namespace

std::map<std::string, Blob> read_checkpoint(const Database& database, Renaming rename, const LoadOptions& options) {
  Assembly assembly(database.most_bytes(), options);
  std::atomic<int64_t> unclaimed = 0;
  std::atomic<int64_t> records = 0;
  // Each thread passes all the keys, and reads the values that it is the first to reach.
  parallel_workers(database.most_bytes() / (8 * kMiB), [&](int worker, int) {
    const std::unique_ptr<Cursor> cursor = database.cursor();
    int64_t index = 0;
    for (int64_t mine = unclaimed++; cursor->next(); ++index) {
      if (index != mine) continue;
      if (worker == 0) poll_interrupt();
      const std::string key(cursor->key());
      if (const auto name = rename(key.substr(0, key.find(kChunkMark)))) {
        require_name(*name);
        try {
          assembly.add(*name, cursor->value());
        } catch (const std::exception&) {
          rethrow_at(text("blob \"{}\"", *name));
        }
      }
      mine = unclaimed++;
    }
    records = index;
  });
  require(records > 0, "it is empty");
  return assembly.finish(records);
}

std::string describe_value(std::string_view value) {
  constexpr size_t kShownBytes = 200;
  try {
    if (split_fields(value, {wire::TensorProtos::kProtosFieldNumber}, "record").second.empty()) {
      std::vector<std::string> items;
      for (const Tensor& tensor : parse_tensors(value)) {
        const bool is_long =
            tensor.dtype() == DType::String && tensor.count() > 0 && tensor.raw<std::string>()->size() > kShownBytes;
        items.push_back(is_long               ? text("{} of {} bytes", tensor, tensor.raw<std::string>()->size())
                        : tensor.count() <= 4 ? text("{} ({})", tensor, first_elements(tensor, 4))
                                              : to_string(tensor));
      }
      return joined(items);
    }
    const Envelope record(value);
    if (!record.tensor) return record.message.type();
    const StoredChunk chunk(*record.tensor);
    const bool whole = chunk.end - chunk.begin == chunk.shape.product();
    return text("{}{}{}", chunk.dtype, chunk.shape, whole ? "" : text(", elements {} to {}", chunk.begin, chunk.end));
  } catch (const Error&) {
    return text("{} bytes", value.size());
  }
}

}  // namespace doppio::formats
