#include "doppio/cluster/world.h"

#include <unistd.h>

#include <deque>
#include <thread>
#include <vector>

#include "doppio/base/check.h"
#include "doppio/base/interrupt.h"

namespace doppio::cluster {
namespace {

/// What a rank is about to do. An empty call is its farewell.
struct Notice {
  size_t digest = 0;
  int64_t rows = 0;
  char call[112] = {};

  static Notice of(std::string_view call, int64_t rows) {
    Notice notice{std::hash<std::string_view>()(call), rows};
    constexpr size_t kShown = sizeof(notice.call) - sizeof("...");
    text("{}{}", call.substr(0, kShown), call.size() > kShown ? "..." : "").copy(notice.call, sizeof(notice.call) - 1);
    return notice;
  }
};

}  // namespace

struct World::Worker {
  struct Roll {
    std::mutex mutex;
    std::vector<std::weak_ptr<Worker>> workers;
  };

  const pid_t process = getpid();
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::packaged_task<void()>> queue;
  bool leaving = false;
  bool ended = false;

  // The thread's own.
  std::unique_ptr<Communicator> communicator;
  /// Why there can be no more collectives.
  std::exception_ptr closed;

  /// It is never destroyed, because it is needed while the process exits.
  static Roll& roll() {
    static auto* const all = new Roll;
    return *all;
  }

  bool is_inherited() const { return process != getpid(); }

  void change(FunctionRef<void()> how) {
    const std::scoped_lock lock(mutex);
    how();
    changed.notify_all();
  }

  void leave() {
    if (!is_inherited()) change([&] { leaving = true; });
  }

  /// Returns the rows of each rank.
  std::vector<int64_t> agree(std::string_view call, int64_t own_rows) {
    if (closed) std::rethrow_exception(closed);
    const Notice mine = Notice::of(call, own_rows);
    std::vector<Notice> all(communicator->size());
    communicator->exchange(&mine, all.data(), sizeof(mine));
    for (size_t rank = 0; rank < all.size(); ++rank) {
      if (all[rank].call[0] != '\0') continue;
      closed = std::make_exception_ptr(Error(text("rank {} has left the common world", rank)));
      std::rethrow_exception(closed);
    }
    std::vector<int64_t> rows;
    for (const Notice& notice : all) {
      require(notice.digest == all[0].digest, "the ranks disagree: rank 0 calls {}, but rank {} calls {}",
              std::string_view(all[0].call), rows.size(), std::string_view(notice.call));
      rows.push_back(notice.rows);
    }
    return rows;
  }

  /// Empty once the world is left.
  std::packaged_task<void()> next() {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return leaving || !queue.empty(); });
    if (queue.empty()) return {};
    std::packaged_task<void()> task = std::move(queue.front());
    queue.pop_front();
    return task;
  }

  void serve(const Connect& connect) {
    try {
      communicator = connect();
    } catch (...) {
      closed = std::current_exception();
    }
    while (true) {
      std::packaged_task<void()> task = next();
      if (!task.valid()) break;
      task();
    }
    try {
      agree("", 0);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a farewell closes the world for its sender too
    }
    communicator.reset();
    change([&] { ended = true; });
  }
};

void Ticket::wait() const {
  constexpr Timeout kPatience(20);
  const auto start = std::chrono::steady_clock::now();
  while (done.wait_for(kPatience) != std::future_status::ready) {
    poll_interrupt();
    const auto waited = std::chrono::duration_cast<Timeout>(std::chrono::steady_clock::now() - start);
    require(timeout == Timeout::zero() || waited < timeout, "the other ranks did not answer within {} ms",
            timeout.count());
  }
  done.get();
}

World::World(Connect connect, Timeout timeout) : worker_(std::make_shared<Worker>()), timeout_(timeout) {
  std::thread([worker = worker_, connect = std::move(connect)] { worker->serve(connect); }).detach();
  Worker::Roll& roll = Worker::roll();
  const std::scoped_lock lock(roll.mutex);
  std::erase_if(roll.workers, [](const auto& worker) { return worker.expired(); });
  roll.workers.push_back(worker_);
}

World::~World() { worker_->leave(); }

Ticket World::start(std::string call, Work work, int64_t rows) {
  require(!worker_->is_inherited(), "a forked process cannot use its parent's common world");
  std::packaged_task<void()> task([worker = worker_.get(), call = std::move(call), work = std::move(work), rows] {
    const std::vector<int64_t> all_rows = worker->agree(call, rows);
    work(*worker->communicator, all_rows);
  });
  Ticket ticket{task.get_future(), timeout_};
  worker_->change([&] {
    require(!worker_->leaving, "this process is exiting");
    worker_->queue.push_back(std::move(task));
  });
  return ticket;
}

std::shared_ptr<World> World::clone(Timeout timeout) {
  // The thread makes the world, so that one which nobody waits for any more is still left properly.
  const auto made = std::make_shared<std::shared_ptr<World>>();
  Ticket ticket = start("for a new common world", [made, timeout](Communicator& ranks, std::span<const int64_t>) {
    const auto duplicate = std::make_shared<std::unique_ptr<Communicator>>(ranks.duplicate());
    *made = std::make_shared<World>([duplicate] { return std::move(*duplicate); }, timeout);
  });
  ticket.timeout = timeout;
  ticket.wait();
  return std::move(*made);
}

void World::leave_all() {
  std::vector<std::shared_ptr<Worker>> workers;
  {
    const std::scoped_lock lock(Worker::roll().mutex);
    for (const auto& known : Worker::roll().workers) {
      if (auto worker = known.lock(); worker && !worker->is_inherited()) workers.push_back(std::move(worker));
    }
  }
  for (const auto& worker : workers) worker->leave();
  for (const auto& worker : workers) {
    std::unique_lock lock(worker->mutex);
    worker->changed.wait(lock, [&] { return worker->ended; });
  }
}

}  // namespace doppio::cluster
