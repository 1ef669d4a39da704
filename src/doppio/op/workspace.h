#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "doppio/op/blob.h"
#include "doppio/op/context.h"

namespace doppio {

/// Blobs by name. Threads may run nets on one workspace at once: each operator sees and publishes whole values.
/// Whoever else touches a Blob meanwhile must hold the lock of its surroundings.
class Workspace {
 public:
  /// Its nets may touch any file.
  Workspace();
  explicit Workspace(const Files& files);
  /// A nested workspace, which reads and writes the parent's blobs and keeps new ones to itself.
  explicit Workspace(const Workspace* parent)
      : parent_(parent), surroundings_(parent->surroundings_), precision_(parent->precision()) {}
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  /// Null if neither it nor a parent has the blob.
  std::shared_ptr<Blob> find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }
  /// The blob of that name, made empty if there is none.
  Blob& create(std::string_view name);
  /// Like create, but hides a parent's blob instead of returning it.
  Blob& create_local(std::string_view name);
  /// Makes a name stand for a blob of another workspace.
  void link(std::string_view name, std::shared_ptr<Blob> blob);
  /// Drops the name, and returns whether it was its own. Nets that were built on the blob keep it.
  bool erase(std::string_view name);
  /// Its own and its parents', sorted.
  std::vector<std::string> names() const;

  /// Shares the tensor. Nets never write into memory that the caller can still see.
  void set(std::string_view name, Tensor tensor);
  /// Shares the blob's tensor. Later runs leave its values alone.
  Tensor tensor(std::string_view name) const;

  const Surroundings& surroundings() const { return surroundings_; }
  /// For the GPU operators of nets that are built afterwards: FP32 or TF32, since blobs keep their dtypes.
  void set_precision(Precision precision);
  Precision precision() const { return precision_; }

 private:
  const Workspace* parent_ = nullptr;
  Surroundings surroundings_;
  std::atomic<Precision> precision_ = Precision::FP32;
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Blob>, std::less<>> blobs_;
};

}  // namespace doppio
