#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <span>
#include <string>

#include "doppio/cluster/communicator.h"

namespace doppio::cluster {

/// Zero stands for no limit.
using Timeout = std::chrono::milliseconds;

/// A collective that has been started. It owns what it works on, so it can go on after a wait has been given up.
struct Ticket {
  std::shared_future<void> done;
  Timeout timeout{};

  /// Throws what the collective threw. It polls for interrupts.
  void wait() const;
};

/// A communicator with a thread, which makes its collectives in the order in which they were started.
///
/// Before each, the ranks tell one another what they are about to do. So a disagreement, or a rank that has gone, is
/// an error on all of them, and MPI's blocking calls begin only when every rank has arrived.
class World {
 public:
  using Connect = std::function<std::unique_ptr<Communicator>()>;
  /// It is given the `rows` of each rank.
  using Work = std::function<void(Communicator&, std::span<const int64_t> rows)>;

  /// `connect` is the first thing that the thread does.
  World(Connect connect, Timeout timeout);
  /// Does not wait: the thread makes the remaining collectives, and then takes its leave of the other ranks.
  ~World();
  World(const World&) = delete;
  World& operator=(const World&) = delete;

  /// `call` says all that the ranks must agree on, as in "Allreduce of float32[3]".
  Ticket start(std::string call, Work work, int64_t rows = 0);
  /// A world of the same ranks, once they have all asked for it.
  std::shared_ptr<World> clone(Timeout timeout);
  Timeout timeout() const { return timeout_; }

  /// Leaves every world of this process, and waits until the other ranks know.
  static void leave_all();

 private:
  struct Worker;

  std::shared_ptr<Worker> worker_;
  Timeout timeout_;
};

}  // namespace doppio::cluster
