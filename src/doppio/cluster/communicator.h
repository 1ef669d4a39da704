// MPI sits in a library of its own, so that doppio loads without it.
#pragma once

#include <memory>

#include "doppio/kernels/view.h"

namespace doppio::cluster {

/// A channel between all the processes of a job. They make the same calls in the same order, on contiguous host memory.
class Communicator {
 public:
  Communicator() = default;
  virtual ~Communicator() = default;
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// Fills `all` with the `bytes` bytes of each rank. Unlike the other calls, it leaves the core free while it waits.
  virtual void exchange(const void* mine, void* all, int bytes) = 0;
  /// Takes 32-bit and 64-bit numbers.
  virtual void sum(const View& values) = 0;
  virtual void broadcast(const View& values, int root) = 0;
  /// A channel whose calls are independent of this one's.
  virtual std::unique_ptr<Communicator> duplicate() = 0;
};

struct MpiModule {
  /// Starts MPI. Destroying the result, on the same thread, waits for its duplicates and then ends MPI.
  std::unique_ptr<Communicator> (*join)();
  /// Ends every process of the job.
  void (*abort)(int status);
};

}  // namespace doppio::cluster
