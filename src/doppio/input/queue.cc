#include "doppio/input/queue.h"
#include "doppio/base/check.h"

namespace doppio::input {

bool BlobsQueue::push(Record record) {
  std::unique_lock lock(mutex_);
  wait_interruptibly(has_room_, lock, [&] { return closed_ || records_.size() < capacity_; });
  // Its consumers may already have seen the end, so the record would be lost.
  if (closed_) return false;
  records_.push_back(std::move(record));
  has_records_.notify_one();
  return true;
}

std::optional<BlobsQueue::Record> BlobsQueue::pop(Deadline deadline) {
  std::unique_lock lock(mutex_);
  require(wait_interruptibly(
              has_records_, lock, [&] { return closed_ || !records_.empty(); }, deadline),
          "the queue stayed empty until the timeout");
  if (records_.empty()) return std::nullopt;
  Record record = std::move(records_.front());
  records_.pop_front();
  has_room_.notify_one();
  return record;
}

void BlobsQueue::put_back(std::vector<Record> records) {
  const std::scoped_lock lock(mutex_);
  records_.insert(records_.begin(), std::move_iterator(records.begin()), std::move_iterator(records.end()));
  has_records_.notify_all();
}

void BlobsQueue::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  has_room_.notify_all();
  has_records_.notify_all();
}

}  // namespace doppio::input
