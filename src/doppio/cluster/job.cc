#include "doppio/cluster/job.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "doppio/base/check.h"
#include "doppio/base/module.h"

namespace doppio::cluster {
namespace {

struct Alone final : Communicator {
  int rank() const override { return 0; }
  int size() const override { return 1; }
  void exchange(const void* mine, void* all, int bytes) override { std::memcpy(all, mine, bytes); }
  void sum(const View&) override {}
  void broadcast(const View&, int) override {}
  std::unique_ptr<Communicator> duplicate() override { return std::make_unique<Alone>(); }
};

bool was_launched() { return std::getenv("PMIX_RANK") != nullptr || std::getenv("PMI_RANK") != nullptr; }

const MpiModule& mpi() {
  static const auto& module = *static_cast<const MpiModule*>(
      load_module("libdoppio_mpi.so",
                  "a common world of several processes needs MPI (on Debian, install libopenmpi-dev and "
                  "openmpi-bin, before building if doppio comes from source)"));
  return module;
}

/// MPI_Finalize waits for every rank, so a process that fails must end the job instead.
void end_job_at_exit() {
  static const pid_t process = getpid();
  const auto end = [](int status, void*) {
    if (getpid() != process) return;
    if (status == 0) return World::leave_all();
    std::fflush(nullptr);
    mpi().abort(status);
  };
  on_exit(end, nullptr);
}

/// It makes no collective but the clones that users get.
World& first_world() {
  static auto* const world = new World(
      [] {
        std::unique_ptr<Communicator> communicator = mpi().join();
        end_job_at_exit();  // after MPI's own exit handlers, so that it runs before them
        return communicator;
      },
      {});
  return *world;
}

}  // namespace

std::shared_ptr<World> create_world(std::optional<int64_t> size, std::optional<int64_t> rank, Timeout timeout) {
  require(was_launched() || size.value_or(1) == 1,
          "a common world of {0} processes needs a program that was started with `mpirun -n {0}`", size.value_or(1));
  auto world = was_launched() && size != 1 ? first_world().clone(timeout)
                                           : std::make_shared<World>([] { return std::make_unique<Alone>(); }, timeout);
  const auto check = [=](Communicator& job, std::span<const int64_t>) {
    require(size.value_or(job.size()) == job.size() && rank.value_or(job.rank()) == job.rank(),
            "this process is rank {} of {}, not rank {} of {}", job.rank(), job.size(), rank.value_or(job.rank()),
            size.value_or(job.size()));
  };
  world->start("CreateCommonWorld", check).wait();
  return world;
}

}  // namespace doppio::cluster
