#pragma once

#include <functional>

#include "doppio/formats/db/reader.h"
#include "doppio/tensor/tensor.h"

namespace doppio::input {

/// Turns a reader's records into tensors on threads of its own, ahead of need, and gives them in the reader's order.
/// The records that were not used go back to the reader. One thread at a time may call it.
class Prefetcher {
 public:
  /// It runs on any thread, and gets the record's serial number.
  using Decode = std::function<std::vector<Tensor>(const formats::Record&, int64_t serial)>;

  struct Options {
    /// The records of one batch.
    int64_t batch = 1;
    /// How many more to keep in the works.
    int64_t ahead = 0;
    int64_t threads = 1;
    /// Whether to leave out records that cannot be decoded. Otherwise each is an error once.
    bool skip_bad = false;
  };

  struct Batch {
    /// Fewer than asked for only when the reader has ended.
    std::vector<std::vector<Tensor>> items;
    /// Why each record that was left out was.
    std::vector<std::string> skipped;
  };

  Prefetcher(std::shared_ptr<formats::Reader> reader, Decode decode, const Options& options);
  ~Prefetcher();
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;

  bool reads(const formats::Reader& reader) const;
  /// If it fails or is interrupted, the good records so far stay for the next call.
  Batch next();

 private:
  class Pipeline;
  std::unique_ptr<Pipeline> pipeline_;
  int process_;
};

/// The items' tensors at one position, on a new first axis, on the device.
Tensor stack(std::span<const std::vector<Tensor>> items, size_t position, Device device);

}  // namespace doppio::input
