#pragma once

#include <deque>

#include "doppio/base/interrupt.h"
#include "doppio/op/blob.h"

namespace doppio::input {

/// A bounded queue of records, each of so many blobs, for any threads. Its waits can be interrupted.
class BlobsQueue {
 public:
  using Record = std::vector<Blob>;

  BlobsQueue(size_t capacity, size_t width) : capacity_(capacity), width_(width) {}

  size_t width() const { return width_; }
  /// False if it is closed.
  bool push(Record record);
  /// None if it is closed and drained. Passing the deadline is an error.
  std::optional<Record> pop(Deadline deadline = Deadline::max());
  /// Undoes pops.
  void put_back(std::vector<Record> records);
  void close();

 private:
  size_t capacity_;
  size_t width_;
  std::mutex mutex_;
  std::condition_variable has_room_;
  std::condition_variable has_records_;
  std::deque<Record> records_;
  bool closed_ = false;
};

}  // namespace doppio::input
