#include "doppio/op/registry.h"

namespace doppio {

void Registry::add(std::string name, Entry entry) {
  // Declared before the lock, so that a replaced record is destroyed after it is released.
  auto record = std::make_shared<const Record>(Record{std::move(entry), !built_ins_done_});
  const std::scoped_lock lock(mutex_);
  const auto [place, added] = records_.try_emplace(std::move(name));
  require(added || place->second->entry.replaceable, "operator {} is already registered", place->first);
  place->second.swap(record);
}

std::shared_ptr<const Registry::Record> Registry::find(std::string_view name) const {
  const std::scoped_lock lock(mutex_);
  const auto found = records_.find(name);
  return found != records_.end() ? found->second : nullptr;
}

std::shared_ptr<const Registry::Record> Registry::at(std::string_view name) const {
  std::shared_ptr<const Record> record = find(name);
  require(record != nullptr, "operator {} is not supported", name);
  return record;
}

bool Registry::has(std::string_view name) const {
  const std::shared_ptr<const Record> record = find(name);
  return record != nullptr && !record->entry.internal;
}

std::vector<std::string> Registry::names() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> all;
  all.reserve(records_.size());
  for (const auto& [name, record] : records_) {
    if (!record->entry.internal) all.push_back(name);
  }
  return all;
}

std::unique_ptr<Operator> Registry::make(std::string_view name, const OperatorDef* definition) const {
  const std::shared_ptr<const Record> record = at(name);
  std::unique_ptr<Operator> op = record->entry.make(definition);
  if (!record->built_in) op->schema_.mark_as_users();
  return op;
}

}  // namespace doppio
