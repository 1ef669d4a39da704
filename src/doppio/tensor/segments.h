#pragma once

#include <algorithm>
#include <vector>

#include "doppio/base/integers.h"
#include "doppio/tensor/staging.h"

namespace doppio {

/// Runs of bytes laid one after another, each aligned, so that many tensors make one transfer.
class Segments {
 public:
  void add(int64_t bytes) {
    runs_.push_back({bytes_, bytes});
    bytes_ += round_up(bytes, kChunkAlignment);
  }
  int64_t bytes() const { return bytes_; }

  /// Calls `body(index, first, last, at)` for the bytes [first, last) of each run that lie in [begin, end), `at` bytes
  /// in.
  template <class Body>
  void for_each_in(int64_t begin, int64_t end, const Body& body) const {
    for (auto run = std::prev(std::ranges::upper_bound(runs_, begin, {}, &Run::offset));
         run != runs_.end() && run->offset < end; ++run) {
      const int64_t first = std::max<int64_t>(begin - run->offset, 0);
      const int64_t last = std::min(run->bytes, end - run->offset);
      if (first < last) body(static_cast<size_t>(run - runs_.begin()), first, last, run->offset + first - begin);
    }
  }

 private:
  struct Run {
    int64_t offset;
    int64_t bytes;
  };

  std::vector<Run> runs_;
  int64_t bytes_ = 0;
};

}  // namespace doppio
