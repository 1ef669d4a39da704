#pragma once

#include <vector>

#include "doppio/tensor/tensor.h"

namespace doppio {

/// Brackets work on tensors: each is first ordered after its earlier users, and at the end remembers this work.
class StreamAccess {
 public:
  explicit StreamAccess(Stream stream) : stream_(stream) {}
  ~StreamAccess();
  StreamAccess(const StreamAccess&) = delete;
  StreamAccess& operator=(const StreamAccess&) = delete;

  Stream stream() const { return stream_; }

  void add(const Tensor& tensor, Access access) {
    tensor.storage().begin(access, stream_);
    if (!stream_.is_host()) used_.emplace_back(tensor.shared_storage(), access);
  }
  void reads(const Tensor& tensor) { add(tensor, Access::Read); }
  void writes(const Tensor& tensor) { add(tensor, Access::Write); }

  /// Returns the event at which the work ends. The destructor does this for a bracket that an error cut short.
  Event finish();
  /// Ends the bracket with nothing to remember, because the host has seen the work complete.
  void abandon() { used_.clear(); }

 private:
  Stream stream_;
  std::vector<std::pair<std::shared_ptr<Storage>, Access>> used_;
};

}  // namespace doppio
