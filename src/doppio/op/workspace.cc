#include "doppio/op/workspace.h"

#include <set>

#include "doppio/base/check.h"
#include "doppio/base/files.h"
#include "doppio/op/blob_lock.h"

namespace doppio {

Workspace::Workspace() : Workspace(Files::anywhere()) {}

Workspace::Workspace(const Files& files)
    : surroundings_{std::make_shared<Files>(files), std::make_shared<BlobLock>()} {}

std::shared_ptr<Blob> Workspace::find(std::string_view name) const {
  const std::scoped_lock lock(mutex_);
  if (const auto found = blobs_.find(name); found != blobs_.end()) return found->second;
  return parent_ != nullptr ? parent_->find(name) : nullptr;
}

Blob& Workspace::create(std::string_view name) {
  const std::shared_ptr<Blob> existing = find(name);
  return existing ? *existing : create_local(name);
}

Blob& Workspace::create_local(std::string_view name) {
  const std::scoped_lock lock(mutex_);
  return *blobs_.try_emplace(std::string(name), std::make_shared<Blob>()).first->second;
}

void Workspace::link(std::string_view name, std::shared_ptr<Blob> blob) {
  const std::scoped_lock lock(mutex_);
  blobs_[std::string(name)] = std::move(blob);
}

bool Workspace::erase(std::string_view name) {
  const std::scoped_lock lock(mutex_);
  return blobs_.erase(std::string(name)) > 0;
}

void Workspace::set_precision(Precision precision) {
  require(layer_dtype(precision) == DType::Float32, "a workspace computes in fp32 or tf32, not in {}",
          to_string(precision));
  precision_ = precision;
}

std::vector<std::string> Workspace::names() const {
  std::set<std::string> names;
  for (const Workspace* level = this; level != nullptr; level = level->parent_) {
    const std::scoped_lock lock(level->mutex_);
    for (const auto& [name, blob] : level->blobs_) names.insert(name);
  }
  return {names.begin(), names.end()};
}

void Workspace::set(std::string_view name, Tensor tensor) {
  const std::scoped_lock lock(*surroundings_.lock);
  create(name).set(std::move(tensor));
}

Tensor Workspace::tensor(std::string_view name) const {
  const std::scoped_lock lock(*surroundings_.lock);
  const std::shared_ptr<Blob> blob = find(name);
  require(blob != nullptr, "the workspace has no blob \"{}\"", name);
  try {
    return blob->tensor();
  } catch (const Error&) {
    rethrow_at(text("\"{}\"", name));
  }
}

}  // namespace doppio
