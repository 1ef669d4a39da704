#include "doppio/cluster/communicator.h"

#include <mpi.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

#include "doppio/base/check.h"
#include "doppio/base/integers.h"

namespace doppio::cluster {
namespace {

using namespace std::chrono_literals;

/// MPI counts in `int`, and its reductions allocate as much again as they are given.
constexpr int64_t kLargestMessage = 16 * kMiB;

void check(int code) {
  if (code == MPI_SUCCESS) return;
  char message[MPI_MAX_ERROR_STRING];
  int length = 0;
  MPI_Error_string(code, message, &length);
  fail("MPI failed: {}", std::string_view(message, length));
}

bool ask(int (*question)(int*)) {
  int answer = 0;
  question(&answer);
  return answer != 0;
}

MPI_Datatype mpi_type(DType dtype) {
  if (is_floating(dtype)) return dtype == DType::Float64 ? MPI_DOUBLE : MPI_FLOAT;
  return dtype == DType::Int64 ? MPI_INT64_T : MPI_INT32_T;
}

void for_each_message(const View& values, const auto& send) {
  for (int64_t done = 0; done < values.bytes(); done += kLargestMessage)
    check(send(values.raw() + done, static_cast<int>(std::min(kLargestMessage, values.bytes() - done))));
}

/// MPI's own waits spin, on a core that the backward pass or a slower rank needs.
void wait_until(const auto& ready) {
  using Clock = std::chrono::steady_clock;
  for (const Clock::time_point start = Clock::now(); !ready();) {
    const Clock::duration waited = Clock::now() - start;
    waited < 100us ? std::this_thread::yield()
                   : std::this_thread::sleep_for(std::min<Clock::duration>(waited / 16, 2ms));
  }
}

std::atomic<int> channels = 0;

class Channel : public Communicator {
 public:
  explicit Channel(MPI_Comm original) {
    check(MPI_Comm_dup(original, &comm_));
    MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN);
    MPI_Comm_rank(comm_, &rank_);
    MPI_Comm_size(comm_, &size_);
    ++channels;
  }
  ~Channel() override {
    if (!ask(MPI_Finalized)) MPI_Comm_free(&comm_);
    --channels;
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void exchange(const void* mine, void* all, int bytes) override {
    require(!ask(MPI_Finalized), "another library has ended MPI");
    MPI_Request request = MPI_REQUEST_NULL;
    check(MPI_Iallgather(mine, bytes, MPI_BYTE, all, bytes, MPI_BYTE, comm_, &request));
    wait_until([&] {
      int done = 0;
      check(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
      return done != 0;
    });
  }
  void sum(const View& values) override {
    const auto width = static_cast<int>(item_size(values.dtype()));
    for_each_message(values, [&](std::byte* data, int bytes) {
      return MPI_Allreduce(MPI_IN_PLACE, data, bytes / width, mpi_type(values.dtype()), MPI_SUM, comm_);
    });
  }
  void broadcast(const View& values, int root) override {
    for_each_message(values, [&](std::byte* data, int bytes) { return MPI_Bcast(data, bytes, MPI_BYTE, root, comm_); });
  }
  std::unique_ptr<Communicator> duplicate() override { return std::make_unique<Channel>(comm_); }

 private:
  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
};

/// Starts and ends MPI, unless another library of the process has started it.
class Session {
 public:
  Session() : owned_(!ask(MPI_Initialized)) {
    int threading = 0;
    check(owned_ ? MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &threading) : MPI_Query_thread(&threading));
    require(threading == MPI_THREAD_MULTIPLE, "MPI must run with MPI_THREAD_MULTIPLE");
  }
  ~Session() {
    wait_until([] { return channels == 0; });
    if (owned_ && !ask(MPI_Finalized)) MPI_Finalize();
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

 private:
  bool owned_;
};

struct FirstChannel : private Session, public Channel {
  FirstChannel() : Channel(MPI_COMM_WORLD) {}
};

std::unique_ptr<Communicator> join() { return std::make_unique<FirstChannel>(); }

void abort_job(int status) {
  if (!ask(MPI_Finalized)) MPI_Abort(MPI_COMM_WORLD, status);
}

}  // namespace
}  // namespace doppio::cluster

extern "C" const doppio::cluster::MpiModule doppio_module{doppio::cluster::join, doppio::cluster::abort_job};
