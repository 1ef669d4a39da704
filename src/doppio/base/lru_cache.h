#pragma once

#include <list>
#include <map>
#include <memory>

#include "doppio/base/fork_safe_mutex.h"

namespace doppio {

/// A thread-safe cache that keeps the most recently used values.
template <class Key, class Value>
class LruCache {
 public:
  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  /// `make` runs outside the lock, and returns a std::shared_ptr<Value>.
  template <class Make>
  std::shared_ptr<const Value> get(const Key& key, const Make& make) {
    {
      const std::scoped_lock lock(mutex_);
      if (const auto found = index_.find(key); found != index_.end()) {
        recent_.splice(recent_.begin(), recent_, found->second);
        return found->second->second;
      }
    }
    std::shared_ptr<const Value> value = make();
    const std::scoped_lock lock(mutex_);
    if (const auto found = index_.find(key); found != index_.end()) return found->second->second;
    recent_.emplace_front(key, value);
    index_.emplace(key, recent_.begin());
    if (recent_.size() > capacity_) {
      index_.erase(recent_.back().first);
      recent_.pop_back();
    }
    return value;
  }

 private:
  using Entries = std::list<std::pair<Key, std::shared_ptr<const Value>>>;

  size_t capacity_;
  ForkSafeMutex mutex_;
  Entries recent_;
  std::map<Key, typename Entries::iterator> index_;
};

}  // namespace doppio
