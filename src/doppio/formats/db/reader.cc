#include "doppio/formats/db/reader.h"

#include "doppio/base/check.h"

namespace doppio::formats {

Reader::Reader(const std::filesystem::path& path, Source source, const std::optional<Bookmark>& start)
    : source_(std::move(source)) {
  try {
    require(source_.shard >= 0 && source_.shard < source_.shards, "there is no shard {} of {}", source_.shard,
            source_.shards);
    database_ = open_database(path, source_.kind);
    cursor_ = database_->cursor();
    if (!start) return;
    bool found = false;
    while (!found && cursor_->next()) {
      ++position_;
      found = cursor_->key() == start->key && start->position.value_or(position_) == position_;
    }
    require(found, "it no longer has record \"{}\", at which its reader was saved", start->key);
    records_[start->serial] = {start->key, std::string(cursor_->value()), position_};
    next_serial_ = start->serial;
    next_read_ = start->serial + 1;
  } catch (const std::exception&) {
    rethrow_at(source_.name);
  }
}

Reader::Reader(std::vector<Record> records) : source_{"the list", DatabaseKind::MiniDB} {
  for (Record& record : records) {
    record.position = next_read_;
    records_[next_read_++] = std::move(record);
  }
}

std::optional<int64_t> Reader::reserve() {
  const std::scoped_lock lock(mutex_);
  if (!handed_back_.empty()) return *reserved_.insert(handed_back_.extract(handed_back_.begin())).position;
  if (database_ == nullptr && next_serial_ == next_read_) return std::nullopt;
  return *reserved_.insert(next_serial_++).first;
}

void Reader::advance() {
  do {
    if (!cursor_->next()) {
      require(position_ >= 0, "it has no records");
      require(position_ >= source_.shard, "its {} records leave none for shard {}", position_ + 1, source_.shard);
      cursor_ = database_->cursor();
      position_ = -1;
      continue;
    }
    ++position_;
  } while (position_ < 0 || position_ % source_.shards != source_.shard);
}

void Reader::read_up_to(int64_t serial) {
  const std::scoped_lock reading(reading_);
  try {
    for (; next_read_ <= serial; ++next_read_) {
      advance();
      Record record{std::string(cursor_->key()), std::string(cursor_->value()), position_};
      const std::scoped_lock lock(mutex_);
      records_[next_read_] = std::move(record);
    }
  } catch (const std::exception&) {
    rethrow_at(source_.name);
  }
}

const Record& Reader::read(int64_t serial) {
  read_up_to(serial);
  const std::scoped_lock lock(mutex_);
  return records_.at(serial);
}

void Reader::release(int64_t serial) {
  const std::scoped_lock lock(mutex_);
  reserved_.erase(serial);
  records_.erase(serial);
}

void Reader::hand_back(int64_t serial) {
  const std::scoped_lock lock(mutex_);
  handed_back_.insert(reserved_.extract(serial));
}

Reader::Bookmark Reader::bookmark() {
  require(database_ != nullptr, "a reader of a list cannot be saved");
  for (;;) {
    std::unique_lock lock(mutex_);
    int64_t serial = next_serial_;
    for (const auto* places : {&reserved_, &handed_back_})
      serial = std::min(serial, places->empty() ? serial : *places->begin());
    if (const auto found = records_.find(serial); found != records_.end())
      return {found->second.key, found->second.position, serial};
    lock.unlock();
    read_up_to(serial);
  }
}

}  // namespace doppio::formats
